// The page with the real models. `scripts/compare_browser.py` runs this, with the file of its answers.

import assert from "node:assert/strict";
import { test } from "node:test";
import { largestDifference, readJson, visit } from "./visit.js";

const { llama, bert, limit, prompt, reply, sentences, embeddings } = readJson(process.argv[2]);

test("MiniLM's embeddings are within 1e-4 of PyTorch's", async (t) => {
  const tab = await visit(t, { bert, timeout: 0 });
  const difference = largestDifference(await tab.embed(sentences), embeddings);
  t.diagnostic(`the largest difference is ${difference.toExponential(1)}`);
  assert.ok(difference <= 1e-4);

  await tab.page.click("#search-run");
  await tab.outcome("search");
  assert.match((await tab.results())[0][0], /lentils/);
});

test("SmolLM2 gives the greedy reply of the native build", async (t) => {
  const tab = await visit(t, { llama, timeout: 0 });
  await tab.configure({ system: "", limit });
  t.diagnostic(await tab.load());
  const { text, figures, failure } = await tab.say(prompt);
  t.diagnostic(`${JSON.stringify(text)}: ${figures}`);
  assert.equal(text, reply, failure);
});
