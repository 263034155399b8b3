import { count, find, make } from "./dom.js";
import { withDownloads } from "./downloads.js";
import { Engine } from "./engine.js";
import { Task } from "./task.js";

const MINILM = {
  repository: "sentence-transformers/all-MiniLM-L6-v2",
  names: ["config.json", "tokenizer.json", "sentence_bert_config.json"],
};
const MOST_SENTENCES = 2000;
const MOST_CHARACTERS = 1_000_000;
/** The sentences that run together, which bounds the memory that is needed. */
const BATCH = 16;

const task = new Task("search-task");
const results = find("search-results", HTMLOListElement);

/** @type {Engine | undefined} */
let engine;
/** @type {Map<string, { vector: number[], isCut: boolean }>} Those of the latest search. */
const embeddings = new Map();

/** @param {string} device */
export function setUpSearch(device) {
  find("search-form", HTMLFormElement).onsubmit = (event) => {
    event.preventDefault();
    task.run((signal) => search(device, signal));
  };
}

/**
 * @param {string} device
 * @param {AbortSignal} signal
 */
async function search(device, signal) {
  const query = find("search-query", HTMLInputElement).value.trim();
  const text = find("search-sentences", HTMLTextAreaElement).value;
  const sentences = [...new Set(text.split("\n").map((line) => line.trim()))].filter(Boolean);
  if (sentences.length > MOST_SENTENCES || text.length + query.length > MOST_CHARACTERS) {
    throw new Error(`the search takes up to ${MOST_SENTENCES} sentences, and a million characters`);
  }
  results.replaceChildren();
  const remark = engine?.isOpen ? "" : await load(device, signal);
  const [wanted, ...found] = await embed([query, ...sentences], signal);

  // The vectors have length 1, so this is the cosine of their angle.
  const scores = found.map(({ vector }) =>
    vector.reduce((sum, x, i) => sum + x * wanted.vector[i], 0),
  );
  const order = [...scores.keys()].sort((a, b) => scores[b] - scores[a]);
  results.replaceChildren(...order.map((i) => row(sentences[i], scores[i])));
  const cut = [wanted, ...found].filter(({ isCut }) => isCut).length;
  const caveat = cut ? ` The model read only the start of ${count(cut, "long one")}.` : "";
  return `${count(sentences.length, "sentence")}, the closest first.${caveat}${remark}`;
}

/**
 * @param {string} device
 * @param {AbortSignal} signal
 */
async function load(device, signal) {
  const { remark } = await withDownloads(MINILM, task, signal, (checkpoint, files) => {
    task.show("Loading MiniLM");
    const fresh = (engine = new Engine());
    return fresh.guard(signal, () => fresh.call("loadEmbedder", { device, checkpoint, files }));
  });
  embeddings.clear();
  return remark;
}

/**
 * Computes only what the search before did not.
 * @param {string[]} texts
 * @param {AbortSignal} signal
 */
async function embed(texts, signal) {
  const needed = new Set(texts);
  for (const text of embeddings.keys()) if (!needed.has(text)) embeddings.delete(text);
  // Texts of like length need little padding.
  const missing = [...needed]
    .filter((text) => !embeddings.has(text))
    .sort((a, b) => a.length - b.length);
  const loaded = /** @type {Engine} */ (engine);
  for (let done = 0; done < missing.length; done += BATCH) {
    task.show("Reading the sentences", done / missing.length, `${done} of ${missing.length}`);
    const batch = missing.slice(done, done + BATCH);
    const made = await loaded.guard(signal, () => loaded.call("embed", batch));
    made.forEach((embedding, i) => embeddings.set(batch[i], embedding));
  }
  return texts.flatMap((text) => embeddings.get(text) ?? []);
}

/**
 * @param {string} sentence
 * @param {number} score
 */
function row(sentence, score) {
  const bar = make("span", { className: "likeness" });
  bar.style.setProperty("--share", `${Math.max(score, 0) * 100}%`);
  const number = make("data", { className: "amount", value: String(score) }, score.toFixed(2));
  return make("li", {}, make("span", { dir: "auto" }, sentence), bar, number);
}
