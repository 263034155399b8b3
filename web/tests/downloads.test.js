import assert from "node:assert/strict";
import { test } from "node:test";
import { visit } from "./visit.js";

const WEIGHTS = "model.safetensors";
const FAILED_LOAD = /^Failed to load resource/;

/** Sends the first half of a file, and then calls `then`. */
const half = (then) => (body, response) => {
  response.setHeader("Content-Length", body.length);
  response.write(body.subarray(0, body.length / 2), () => then?.(response));
};

test("a download that fails is explained, and only what is missing is tried again", async (t) => {
  const tab = await visit(t, { expected: FAILED_LOAD });
  const { tamper, requests } = tab.hub;
  tamper.set(WEIGHTS, (_, response) => response.writeHead(503).end());
  assert.match(await tab.load(), /^The download failed: .*model\.safetensors.*503/);
  requests.length = 0;
  tamper.set(
    WEIGHTS,
    half((response) => response.destroy()),
  );
  assert.match(await tab.retry("chat"), /^The download failed/);
  tamper.clear();
  assert.match(await tab.retry("chat"), /is ready/);
  assert.deepEqual(new Set(requests), new Set([WEIGHTS]));
  await tab.assertChats();
});

test("a download shows its progress and can be stopped", async (t) => {
  const tab = await visit(t);
  tab.hub.tamper.set(WEIGHTS, half());
  await tab.page.click("#chat-load");
  await tab.page.locator('#chat-task progress[value="0.5"]').waitFor();
  assert.match(
    await tab.page.innerText("#chat-task"),
    /Downloading model\.safetensors\s+[\d.]+ MB of/,
  );
  await tab.page.click("#chat-task .stop");
  assert.equal(await tab.outcome("chat"), "Stopped.");
  tab.hub.tamper.clear();
  assert.match(await tab.load(), /is ready/);
});

test("downloads are kept for the next visit until they are deleted, unless they are no model", async (t) => {
  const tab = await visit(t);
  const { tamper, requests } = tab.hub;
  tamper.set(WEIGHTS, (_, response) => response.end("<html>Please log in</html>"));
  assert.match(await tab.load(), /^The model cannot be read/);
  tamper.clear();
  assert.match(await tab.retry("chat"), /is ready/);

  requests.length = 0;
  await tab.open();
  assert.match(await tab.load(), /is ready/);
  await tab.assertChats();
  assert.deepEqual(requests, []);
  await tab.page.click("#forget");
  await tab.sees("#forgotten", "are deleted");
  await tab.load();
  assert.equal(requests.length, 4);
});

test("a full cache is no obstacle", async (t) => {
  const inPage = () => {
    Cache.prototype.put = () => Promise.reject(new DOMException("full", "QuotaExceededError"));
  };
  const tab = await visit(t, { inPage });
  assert.match(await tab.load(), /is ready.* could not store the download/);
});

test("the base URL can be changed, and stays in the page's link", async (t) => {
  const tab = await visit(t, { expected: FAILED_LOAD });
  await tab.page.fill("#base", `${tab.hub.url}/elsewhere`);
  assert.match(await tab.search("cat", ["dog"]), /elsewhere\/sentence-transformers.*404/);
  assert.equal(new URL(tab.page.url()).searchParams.get("base"), `${tab.hub.url}/elsewhere`);
  await tab.page.fill("#base", `${tab.hub.url}/`);
  assert.match(await tab.retry("search"), /^1 sentence/);
});
