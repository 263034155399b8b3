// Browsers that lack something, and GPUs that fail.

import assert from "node:assert/strict";
import { test } from "node:test";
import { SAID, visit } from "./visit.js";

test("with no GPU the page says what to do, and chats and searches on the CPU", async (t) => {
  const tab = await visit(t, { flags: ["--disable-gpu"], expected: /No available adapters/ });
  await tab.sees("#no-webgpu", /Turn on graphics acceleration/);
  assert.match(await tab.check("abs"), /no GPU to check/);
  await tab.load();
  await tab.assertChats();
  assert.match(await tab.search("cat", ["dog"]), /^1 sentence/);
});

test("a browser without WebGPU is told apart", async (t) => {
  const tab = await visit(t, { inPage: () => delete Navigator.prototype.gpu });
  await tab.sees("#no-webgpu", /This browser has no WebGPU/);
});

test("a GPU with too little memory is explained", async (t) => {
  const inWorker = () => {
    const { pushErrorScope, popErrorScope } = GPUDevice.prototype;
    const filters = [];
    GPUDevice.prototype.pushErrorScope = function (filter) {
      filters.push(filter);
      pushErrorScope.call(this, filter);
    };
    GPUDevice.prototype.popErrorScope = function () {
      const isFull = filters.pop() === "out-of-memory";
      return popErrorScope
        .call(this)
        .then((error) => (isFull ? new GPUOutOfMemoryError("full") : error));
    };
  };
  const tab = await visit(t, { inWorker });
  assert.match(await tab.load(), /^There is too little memory.*\nClose other tabs/);
  tab.site.tamper.clear();
  await tab.retry("chat");
  await tab.assertChats();
});

test("a tab with too little memory is explained", async (t) => {
  // The module may have 32 MiB.
  const tab = await visit(t, {
    flags: ["--enable-unsafe-webgpu", "--js-flags=--wasm-max-mem-pages=512"],
  });
  tab.hub.tamper.set("model.safetensors", (_, response) => response.end(Buffer.alloc(40 << 20)));
  assert.match(await tab.search("cat", ["dog"]), /^There is too little memory/);
  tab.hub.tamper.clear();
  await tab.load();
  await tab.assertChats();
});

test("after the device is lost, the message is kept and the model can be loaded again", async (t) => {
  const inWorker = () => {
    const { requestDevice } = GPUAdapter.prototype;
    GPUAdapter.prototype.requestDevice = async function (descriptor) {
      return (self.device = await requestDevice.call(this, descriptor));
    };
  };
  const tab = await visit(t, { inWorker });
  await tab.load();
  await tab.page.workers()[0].evaluate(() => self.device.destroy());
  assert.match((await tab.say(SAID[1])).failure, /^The GPU failed/);
  assert.equal(await tab.page.inputValue("#chat-prompt"), SAID[1]);
  await tab.load();
  await tab.assertChats();
});

test("code that cannot be loaded is explained", async (t) => {
  const tab = await visit(t, { expected: /^Failed to load resource/ });
  for (const name of ["worker.js", "wasm/twinsor_web_bg.wasm"]) {
    tab.site.tamper.set(name, (_, response) => response.writeHead(503).end());
    assert.match(await tab.load(), /code could not be loaded/);
    tab.site.tamper.clear();
  }
  assert.match(await tab.retry("chat"), /is ready/);
});
