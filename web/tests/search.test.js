import assert from "node:assert/strict";
import { test } from "node:test";
import { TINY_BERT, largestDifference, readJson, visit } from "./visit.js";

/** Sentences with the embeddings of transformers. Some are empty, overlong or not ASCII. */
const CASES = readJson(TINY_BERT, "sentences.json");

test("embeddings are those of transformers", async (t) => {
  const tab = await visit(t);
  const got = await tab.embed(CASES.map(([sentence]) => sentence));
  const difference = largestDifference(
    got,
    CASES.map(([, vector]) => vector),
  );
  assert.ok(difference < 1e-5, String(difference));
});

test("sentences are ranked by the cosines of those, in any batch", async (t) => {
  const tab = await visit(t);
  const cases = CASES.map(([text, vector]) => [text.trim(), vector]).filter(([text]) => text);
  const padding = Array.from({ length: 20 }, (_, i) => `dog ${i}`);
  for (const [query, wanted] of cases.slice(0, 2)) {
    const outcome = await tab.search(query, [...padding, "", ...cases.map(([text]) => text)]);
    assert.match(outcome, /^\d+ sentences, .* only the start of 1 long one/);
    const results = await tab.results();
    assert.equal(results.length, padding.length + cases.length);
    assert.equal(results[0][0], query);
    assert.ok(results.every(([, score], i) => i === 0 || score <= results[i - 1][1]));
    for (const [text, vector] of cases) {
      const cosine = vector.reduce((sum, x, i) => sum + x * wanted[i], 0);
      assert.ok(Math.abs(new Map(results).get(text) - cosine) < 1e-5, text);
    }
  }
});

test("too many sentences are refused before any download", async (t) => {
  const tab = await visit(t);
  const sentences = Array.from({ length: 2001 }, (_, i) => i).join("\n");
  await tab.page.$eval("#search-sentences", (field, text) => (field.value = text), sentences);
  await tab.page.click("#search-run");
  assert.match(await tab.outcome("search"), /up to 2000 sentences/);
  assert.deepEqual(tab.hub.requests, []);
});
