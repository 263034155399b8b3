/** @import { Figures } from "./protocol.js" */
import { count, find, followEnd, make, megabytes } from "./dom.js";
import { withDownloads } from "./downloads.js";
import { Engine } from "./engine.js";
import { Task } from "./task.js";

const SMOLLM2 = {
  repository: "HuggingFaceTB/SmolLM2-135M-Instruct",
  names: ["config.json", "tokenizer.json", "tokenizer_config.json"],
};
const ENDS = {
  finished: "",
  limit: "cut short by the limit",
  context: "the context is full",
  stopped: "stopped",
};
const BUSY = "A reply is still being written. Wait for it, or stop it.";

const task = new Task("chat-task");
const form = find("chat-form", HTMLFormElement);
const field = find("chat-prompt", HTMLTextAreaElement);
const log = find("chat-log", HTMLElement);
const note = find("chat-note", HTMLElement);
const stop = find("chat-stop", HTMLButtonElement);
const clear = find("chat-clear", HTMLButtonElement);

/** @type {Engine | undefined} The one with the loaded model. */
let engine;
/** @type {AbortController | undefined} */
let replying;

/** @param {string} device */
export function setUpChat(device) {
  find("chat-load", HTMLButtonElement).onclick = () =>
    whenIdle(() =>
      task.run(async (signal) => {
        const { loaded, remark } = await withDownloads(SMOLLM2, task, signal, (checkpoint, files) =>
          load("SmolLM2", { device, checkpoint, files }, signal),
        );
        return loaded + remark;
      }),
    );

  const picker = find("chat-file", HTMLInputElement);
  find("chat-open", HTMLButtonElement).onclick = () => whenIdle(() => picker.click());
  picker.onchange = () => {
    const checkpoint = picker.files?.[0];
    picker.value = "";
    if (!checkpoint) return;
    whenIdle(() =>
      task.run((signal) => load(checkpoint.name, { device, checkpoint, files: [] }, signal)),
    );
  };

  form.onsubmit = (event) => {
    event.preventDefault();
    const prompt = field.value.trim();
    if (prompt) whenIdle(() => send(prompt));
  };
  // A field that is out of sight cannot say what is wrong with it.
  addEventListener(
    "invalid",
    ({ target }) => /** @type {Element} */ (target).closest("details")?.setAttribute("open", ""),
    true,
  );
  field.onkeydown = (event) => {
    if (event.key === "Escape") replying?.abort();
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      form.requestSubmit();
    }
  };
  stop.onclick = () => replying?.abort();
  clear.onclick = () =>
    whenIdle(() => {
      emptyLog();
      field.focus();
    });
}

/** @param {() => unknown} action */
function whenIdle(action) {
  note.textContent = replying ? BUSY : task.isRunning ? "A model is still loading." : "";
  if (!note.textContent) action();
}

function emptyLog() {
  log.replaceChildren();
  log.hidden = clear.hidden = true;
}

/**
 * The model that is loaded stays until the new one is whole, so a bad file costs nothing.
 * @param {string} name
 * @param {import("./protocol.js").Model} model
 * @param {AbortSignal} signal
 */
async function load(name, model, signal) {
  const bits = Number(find("chat-bits", HTMLSelectElement).value);
  const activity = `Loading ${name}`;
  task.show(activity);
  const fresh = new Engine();
  const { bytes, hasTemplate } = await fresh.guard(signal, () =>
    fresh.call("loadChat", { ...model, bits }, ({ done, total }) =>
      task.show(activity, done / total, `${megabytes(done)} of ${megabytes(total)}`),
    ),
  );
  engine?.close();
  engine = fresh;
  emptyLog();
  note.textContent = hasTemplate
    ? ""
    : "This model has no chat template, so it continues your text.";
  return `${name} is ready, with ${megabytes(bytes)} of weights.`;
}

/** @param {string} prompt */
async function send(prompt) {
  if (!engine?.isOpen) {
    note.textContent = "Load a model first.";
    return;
  }
  const isFirst = !log.firstChild;
  const [text, figures] = [make("p", { dir: "auto" }), make("small", {})];
  const reply = make("div", { className: "reply", ariaBusy: "true" }, text, figures);
  const turn = [make("p", { className: "prompt", dir: "auto" }, prompt), reply];
  task.dismiss();
  log.hidden = clear.hidden = stop.hidden = false;
  log.append(...turn);
  log.scrollTop = log.scrollHeight;
  field.value = "";

  const { signal } = (replying = new AbortController());
  signal.onabort = () => (note.textContent = "Stopping after this token…");
  const input = {
    prompt,
    isFirst,
    system: find("chat-system", HTMLInputElement).value.trim(),
    temperature: find("chat-temperature", HTMLInputElement).valueAsNumber,
    limit: find("chat-limit", HTMLInputElement).valueAsNumber,
  };
  try {
    const whole = await engine.call("reply", input, (token) => {
      followEnd(log, () => {
        text.append(token.text);
        figures.textContent = describe(token.figures);
      });
      return !signal.aborted;
    });
    followEnd(log, () => (figures.textContent = describe(whole.figures, ENDS[whole.end])));
    note.textContent = whole.forgotten
      ? `To make room, the model forgot ${count(whole.forgotten, "early exchange")}.`
      : "";
  } catch (error) {
    // The model has forgotten this turn, so the page does too, and gives the message back.
    turn.forEach((element) => element.remove());
    if (!log.firstChild) emptyLog();
    field.value = `${prompt}\n${field.value}`.trim();
    note.textContent = "";
    task.fail(error);
    if (!engine.isOpen) task.show("The model is gone. Load it again.");
  }
  if (document.activeElement === stop) field.focus();
  stop.hidden = true;
  reply.ariaBusy = "false";
  replying = undefined;
}

/** @param {Figures} figures */
function describe({ tokens, seconds, promptSeconds }, end = "") {
  const rate = seconds > 0 && `${((tokens - 1) / seconds).toFixed(1)} tokens/s`;
  const parts = [count(tokens, "token"), rate, `first after ${promptSeconds.toFixed(1)} s`, end];
  return parts.filter(Boolean).join(" · ");
}
