import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { PAGE, SAID, visit } from "./visit.js";

test("all that the page loads is under 3 MB with gzip", (t) => {
  const names = readdirSync(PAGE, { recursive: true }).filter((name) =>
    /\.(css|html|js|svg|wasm)$/.test(name),
  );
  assert.ok(names.some((name) => name.endsWith(".wasm")));
  const size = names.reduce(
    (sum, name) => sum + gzipSync(readFileSync(join(PAGE, name))).length,
    0,
  );
  t.diagnostic(`${size} bytes`);
  assert.ok(size < 3e6);
});

test("the page runs no inline script", async (t) => {
  const { page } = await visit(t, { expected: /Content Security Policy/ });
  const ran = await page.evaluate(() => {
    const script = Object.assign(document.createElement("script"), { text: "window.ran = true" });
    document.body.append(script);
    return window.ran;
  });
  assert.equal(ran, undefined);
});

test("each part works by keyboard alone", async (t) => {
  const tab = await visit(t);
  const { keyboard } = tab.page;
  const hasFocus = (selector) =>
    tab.page.$eval(selector, (element) => element.matches(":focus-visible"));
  async function reach(selector, key = "Tab") {
    for (let presses = 0; !(await hasFocus(selector)); presses++) {
      assert.ok(presses < 30, `${key} does not reach ${selector}`);
      await keyboard.press(key);
    }
  }
  async function enter(selector, text, key) {
    await reach(selector, key);
    await keyboard.type(text);
  }

  await enter("#chat-load", "\n");
  assert.match(await tab.outcome("chat"), /is ready/);
  await enter("#chat summary", "\n");
  await enter("#chat-system", SAID[0]);
  await enter("#chat-temperature", "0");
  await enter("#chat-limit", "12");
  await enter("#chat-prompt", `${SAID[1]}\n`, "Shift+Tab");
  assert.equal((await tab.reply()).text, SAID[2]);
  assert.ok(await hasFocus("#chat-prompt"));

  await enter("#search-query", "a cat\n");
  assert.match(await tab.outcome("search"), /^6 sentences/);

  await enter("#check-run", " ");
  await enter("#check-task .stop", " ");
  assert.equal(await tab.outcome("check"), "Stopped.");
  assert.ok(await hasFocus("#check-run"));
  await enter("#check-only", "abs\n", "Shift+Tab");
  assert.match(await tab.outcome("check"), /^No difference/);
  await reach("#check-scroller");
  await reach("#check-copy");
});

test("nothing overflows at a phone's width, and the colours follow the system's", async (t) => {
  const context = { viewport: { width: 320, height: 640 }, hasTouch: true };
  const tab = await visit(t, { context });
  const { page } = tab;
  await tab.load();
  await tab.configure();
  await tab.say("W".repeat(90));
  await tab.pick({ name: "W".repeat(90), buffer: Buffer.from("?"), mimeType: "text/plain" });
  await tab.search("cat", ["W".repeat(90), "dog"]);
  await page.check("#check-fault");
  await tab.check("abs");
  for (const summary of await page.locator("summary").all()) await summary.click();

  // The table scrolls in its own box.
  const overflowing = await page.$$eval(
    "html, section, section *:not(table *, #check-scroller, textarea, input)",
    (all) =>
      all
        .filter((it) => it.clientWidth && it.scrollWidth > it.clientWidth + 1)
        .map((it) => it.id || it.tagName),
  );
  assert.deepEqual(overflowing, []);

  const background = async (colorScheme) => {
    await page.emulateMedia({ colorScheme });
    return page.$eval("body", (body) =>
      Number(getComputedStyle(body).backgroundColor.match(/\d+/)),
    );
  };
  assert.ok((await background("light")) > 200 && (await background("dark")) < 50);
});
