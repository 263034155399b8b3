import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { SAID, TINY_LLAMA, visit } from "./visit.js";

const GGUF = join(TINY_LLAMA, "model.gguf");
const asFile = (name, buffer) => ({ name, buffer, mimeType: "application/octet-stream" });

/**
 * Holds each event of a worker back while `window.quota` is 0, and counts that down. So a test can
 * act in the middle of a reply, however fast the machine is.
 */
function rationEvents() {
  window.quota = Infinity;
  const { set } = Object.getOwnPropertyDescriptor(Worker.prototype, "onmessage");
  Object.defineProperty(Worker.prototype, "onmessage", {
    set(receive) {
      set.call(this, async (message) => {
        while (window.quota === 0) await new Promise((resume) => setTimeout(resume, 10));
        window.quota--;
        receive(message);
      });
    },
  });
}
const allow = (page, events) => page.evaluate((events) => (window.quota = events), events);

test("a conversation is that of transformers, from safetensors and from GGUF", async (t) => {
  const tab = await visit(t);
  await tab.configure();
  for (const load of [() => tab.load(), () => tab.pick(GGUF)]) {
    assert.match(await load(), /is ready/);
    const first = await tab.say(SAID[1]);
    assert.equal(first.text, SAID[2], first.failure);
    assert.match(first.figures, /^12 tokens · [\d.]+ tokens\/s · .* cut short by the limit$/);
    const second = await tab.say(SAID[3]);
    assert.equal(second.text, SAID[4]);
    assert.doesNotMatch(second.figures, /limit/);
  }
  await tab.page.click("#chat-clear");
  await tab.page.locator("#chat-log").waitFor({ state: "hidden" });
  assert.equal((await tab.say(SAID[1])).text, SAID[2]);
});

test("a temperature draws other replies, also from weights of 4 bits", async (t) => {
  const tab = await visit(t);
  await tab.page.selectOption("#chat-bits", "4");
  await tab.configure({ temperature: 2 });
  const replies = new Set();
  await tab.load();
  for (let turn = 0; turn < 4; turn++) {
    const { text, failure } = await tab.say(SAID[1]);
    assert.equal(failure, undefined);
    replies.add(text);
    await tab.page.click("#chat-clear");
    await tab.page.locator("#chat-log").waitFor({ state: "hidden" });
  }
  assert.ok(replies.size > 1);
});

test("a reply streams, outlives a second prompt, and can be stopped", async (t) => {
  const tab = await visit(t, { inPage: rationEvents });
  const { page } = tab;
  await tab.load();
  await tab.configure();
  await allow(page, 3);
  await tab.send(SAID[1]);
  await tab.sees(".reply small", /^3 tokens/);
  assert.equal(await page.textContent(".reply p"), SAID[2].slice(0, 3));

  await tab.send(SAID[3]);
  assert.match(await page.textContent("#chat-note"), /still being written/);
  await page.click("#chat-load");
  await allow(page, Infinity);
  assert.equal((await tab.reply()).text, SAID[2]);
  assert.equal(await page.inputValue("#chat-prompt"), SAID[3]);

  await allow(page, 1);
  await page.click("#chat-send");
  await tab.sees(".reply:last-child small", /^1 token/);
  await page.click("#chat-stop");
  await allow(page, Infinity);
  const stopped = await tab.reply();
  assert.equal(stopped.text, SAID[4].slice(0, 2));
  assert.match(stopped.figures, /stopped$/);
  assert.match((await tab.say("Go on")).figures, /^\d+ token/);
  assert.equal(await page.locator(".reply").count(), 3);
});

test("a bad file or prompt is explained, and costs neither the model nor the conversation", async (t) => {
  const tab = await visit(t);
  await tab.send("Hello");
  assert.equal(await tab.page.textContent("#chat-note"), "Load a model first.");
  await tab.load();
  await tab.assertChats();

  const whole = readFileSync(GGUF);
  for (const [file, explanation] of [
    [asFile("notes.gguf", Buffer.from("Buy milk.")), /notes\.gguf is not a GGUF file/],
    [asFile("empty.gguf", Buffer.alloc(0)), /empty\.gguf is not a GGUF file/],
    [join(TINY_LLAMA, "model.safetensors"), /model\.safetensors is not a GGUF file/],
    [asFile("start.gguf", whole.subarray(0, 200)), /cannot be read: .*start\.gguf/],
    [asFile("most.gguf", whole.subarray(0, -900)), /cannot be read: .*most\.gguf/],
    [join(TINY_LLAMA, "../llama/model.gguf"), /cannot be read: .*tokenizer/],
  ]) {
    assert.match(await tab.pick(file), explanation);
  }
  const long = "x".repeat(200);
  assert.match((await tab.say(long)).failure, /the model takes 1 to 159/);
  assert.equal(await tab.page.inputValue("#chat-prompt"), long);
  assert.equal((await tab.say(SAID[3])).text, SAID[4]);
});

test("markup stays text in a prompt, a reply, a file's name and a sentence", async (t) => {
  const markup = `<img src=x onerror="document.title='run'"><b>&amp;`;
  const tab = await visit(t);
  // The tiny model writes no markup, so its tokens are given some.
  tab.hub.tamper.set("tokenizer.json", (body, response) => {
    const decoder = { type: "Replace", pattern: { String: SAID[2][0] }, content: markup };
    response.end(JSON.stringify({ ...JSON.parse(body), decoder }));
  });
  await tab.load();
  tab.hub.tamper.clear();
  await tab.configure();
  assert.equal((await tab.say(SAID[1])).text, markup + SAID[2].slice(1));
  await tab.say(markup);
  assert.equal(await tab.page.locator(".prompt").last().textContent(), markup);
  assert.ok((await tab.pick(asFile(markup, Buffer.from("?")))).includes(markup));
  await tab.search(markup, [markup]);
  assert.equal((await tab.results())[0][0], markup);
  assert.equal(await tab.page.locator("main img, main b").count(), 0);
});
