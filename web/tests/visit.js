// A visit to the page in headless Chromium, with a hub of its own.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import { serve } from "./server.js";

const near = (path) => fileURLToPath(new URL(path, import.meta.url));
export const PAGE = near("../page");
export const TINY_LLAMA = near("../../models/tests/tiny-llama/chat");
export const TINY_BERT = near("../../models/tests/tiny-bert");
export const readJson = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));

/** The system prompt, and then the prompts and the greedy replies of transformers in turn. */
export const SAID = readJson(TINY_LLAMA, "conversation.json");

const executablePath =
  process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();

/**
 * Opens the page for the test `t`, in a new profile. The test fails if the page throws, asks another
 * host for anything, or logs an error or a warning that is not `expected`. WebGPU's complaints are
 * warnings.
 *
 * `inPage` runs before the page's code, and `inWorker` before each worker's.
 */
export async function visit(t, options = {}) {
  const { llama = TINY_LLAMA, bert = TINY_BERT, flags = ["--enable-unsafe-webgpu"] } = options;
  const site = await serve({ "/": PAGE });
  const hub = await serve({
    "/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/": llama,
    "/sentence-transformers/all-MiniLM-L6-v2/resolve/main/": bert,
  });
  if (options.inWorker) {
    site.tamper.set("worker.js", (body, response) =>
      response.end(`(${options.inWorker})();${body}`),
    );
  }
  const profile = mkdtempSync(join(tmpdir(), "twinsor-web-"));
  const context = await chromium.launchPersistentContext(profile, {
    executablePath,
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic", ...flags],
    ...options.context,
  });
  const [page] = context.pages();
  page.setDefaultTimeout(options.timeout ?? 600_000);

  const complaints = [];
  page.on("pageerror", (error) => complaints.push(String(error)));
  page.on("crash", () => complaints.push("the tab crashed"));
  page.on("console", (message) => {
    const isComplaint = ["error", "warning"].includes(message.type());
    if (isComplaint && !options.expected?.test(message.text())) complaints.push(message.text());
  });
  page.on("request", (request) => {
    if (![site.url, hub.url].includes(new URL(request.url()).origin))
      complaints.push(request.url());
  });
  t.after(async () => {
    await context.close();
    site.close();
    hub.close();
    rmSync(profile, { recursive: true, maxRetries: 3 });
    assert.deepEqual(complaints, []);
  });

  if (options.inPage) await page.addInitScript(options.inPage);
  const tab = new Tab(page, site, hub);
  await tab.open();
  return tab;
}

/** What a visitor does. */
class Tab {
  constructor(page, site, hub) {
    Object.assign(this, { page, site, hub });
  }

  async open() {
    await this.page.goto(`${this.site.url}/?base=${this.hub.url}`);
    await this.sees("#device", /WebGPU/);
  }

  /** Waits until something that matches `selector` shows `text`. */
  sees(selector, text) {
    return this.page.locator(selector, { hasText: text }).first().waitFor();
  }

  /** Waits until the task of a `part` has ended, and gives what it says. */
  async outcome(part) {
    await this.page.locator(`#${part}-task progress`).waitFor({ state: "hidden" });
    return (await this.page.locator(`#${part}-task`).innerText()).trim();
  }

  async retry(part) {
    await this.page.click(`#${part}-task .retry`);
    return this.outcome(part);
  }

  async load() {
    await this.page.click("#chat-load");
    return this.outcome("chat");
  }

  async pick(file) {
    const chooser = this.page.waitForEvent("filechooser");
    await this.page.click("#chat-open");
    await (await chooser).setFiles(file);
    return this.outcome("chat");
  }

  /** By default, the settings of the stored conversation. */
  async configure({ system = SAID[0], temperature = 0, limit = 12 } = {}) {
    await this.page.click("#chat summary");
    await this.page.fill("#chat-system", system);
    await this.page.fill("#chat-temperature", String(temperature));
    await this.page.fill("#chat-limit", String(limit));
    await this.page.click("#chat summary");
  }

  async send(prompt) {
    await this.page.fill("#chat-prompt", prompt);
    await this.page.click("#chat-send");
  }

  /** Waits until no reply is being written, and gives the last one. */
  async reply() {
    await this.page.locator("#chat-stop").waitFor({ state: "hidden" });
    return this.page.evaluate(() => {
      const last = document.querySelector(".reply:last-child");
      const failure = document.querySelector("#chat-task .failure:not([hidden])");
      if (failure) return { failure: failure.innerText };
      return { text: last?.firstChild.textContent, figures: last?.lastChild.textContent };
    });
  }

  async say(prompt) {
    await this.send(prompt);
    return this.reply();
  }

  /** Checks that the loaded tiny model gives its first stored reply. */
  async assertChats() {
    await this.configure();
    const { text, failure } = await this.say(SAID[1]);
    assert.equal(text, SAID[2], failure);
  }

  async search(query, sentences) {
    await this.page.fill("#search-sentences", sentences.join("\n"));
    await this.page.fill("#search-query", query);
    await this.page.click("#search-run");
    return this.outcome("search");
  }

  /** Each sentence that the search shows, with its score. */
  results() {
    return this.page.$$eval("#search-results > li", (rows) =>
      rows.map((row) => [row.firstChild.textContent, Number(row.lastChild.value)]),
    );
  }

  /** The embeddings that the page's worker makes of `sentences`, which the page does not show. */
  embed(sentences) {
    const folder = `${this.hub.url}/sentence-transformers/all-MiniLM-L6-v2/resolve/main/`;
    return this.page.evaluate(
      async ([folder, sentences]) => {
        const engine = new (await import("./engine.js")).Engine();
        const get = async (name) => new File([await (await fetch(folder + name)).blob()], name);
        const names = [
          "model.safetensors",
          "config.json",
          "tokenizer.json",
          "sentence_bert_config.json",
        ];
        const [checkpoint, ...files] = await Promise.all(names.map(get));
        await engine.call("loadEmbedder", { device: "wgpu", checkpoint, files });
        return (await engine.call("embed", sentences)).map(({ vector }) => vector);
      },
      [folder, sentences],
    );
  }

  async check(only) {
    await this.page.fill("#check-only", only);
    await this.page.click("#check-run");
    return this.outcome("check");
  }

  /** The check's table: for each op, its cells that are not blank, by their dtypes. */
  table() {
    return this.page.$eval("#check-table", (table) => {
      const texts = (row) => [...row.cells].map((cell) => cell.textContent);
      const [[, ...dtypes], ...rows] = [...table.rows]
        .filter((row) => row.cells.length > 1)
        .map(texts);
      const named = (cells) => cells.map((cell, i) => [dtypes[i], cell]).filter(([, cell]) => cell);
      return Object.fromEntries(
        rows.map(([op, ...cells]) => [op, Object.fromEntries(named(cells))]),
      );
    });
  }
}

/** The largest difference between two matrices of one shape. */
export function largestDifference(got, expected) {
  assert.deepEqual(
    got.map((row) => row.length),
    expected.map((row) => row.length),
  );
  const flat = expected.flat();
  return Math.max(...got.flat().map((x, i) => Math.abs((x ?? NaN) - flat[i])));
}
