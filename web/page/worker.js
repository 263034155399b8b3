// Runs the calls of one `Engine`, one at a time. After each event it waits for the page to say
// whether to go on.

import init, { Conversation, Embedder, check } from "./wasm/twinsor_web.js";

/** @type {Conversation} */
let conversation;
/** @type {Embedder} */
let embedder;
/** @type {(goesOn: boolean) => void} */
let resume;

const listener = {
  /** @type {(event: unknown) => Promise<boolean>} */
  hear: (event) =>
    new Promise((resolve) => {
      resume = resolve;
      postMessage({ event });
    }),
};

/** @type {import("./protocol.js").Handlers} */
const handlers = {
  async loadChat({ device, checkpoint, files, bits }) {
    conversation = await Conversation.load(device, checkpoint, files, bits, listener);
    return conversation.about();
  },
  reply({ prompt, isFirst, system, temperature, limit }) {
    if (isFirst) conversation.clear();
    return conversation.reply(prompt, system, temperature, limit, listener);
  },
  async loadEmbedder({ device, checkpoint, files }) {
    embedder = await Embedder.load(device, checkpoint, files);
  },
  embed: (sentences) => embedder.embed(sentences),
  check: ({ only, faulty }) => check(only, faulty, listener),
};

/**
 * A panic throws its own message, so a bare trap is an allocation that failed.
 * @param {Error} error
 * @param {boolean} isFatal Whether the module is in no state for another call.
 */
function fail({ name, message }, isFatal) {
  const isMemory =
    name === "RangeError" || (name === "RuntimeError" && /unreachable/i.test(message));
  const error = isMemory
    ? { name: "MemoryError", message: "this tab has no more" }
    : { name, message };
  postMessage({ error, isFatal: isFatal || ["DeviceError", "MemoryError"].includes(error.name) });
}

const ready = init().catch((error) => {
  if (error instanceof RangeError) throw error;
  throw new Error(`the page’s code could not be loaded (${error.message})`);
});

onmessage = async ({ data }) => {
  if ("goesOn" in data) return resume(data.goesOn);
  try {
    await ready;
    const handler = handlers[/** @type {keyof typeof handlers} */ (data.name)];
    postMessage({ output: await handler(/** @type {never} */ (data.input)) });
  } catch (error) {
    fail(/** @type {Error} */ (error), false);
  }
};

// A trap or a panic leaves the call's promise unsettled, and arrives in one of these.
addEventListener("error", (event) => {
  event.preventDefault();
  fail(event.error, true);
});
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  fail(event.reason, true);
});
