import { find } from "./dom.js";

/**
 * What went wrong and what to do about it, by the error's name.
 * @type {Record<string, (cause: string) => string>}
 */
const EXPLANATIONS = {
  DownloadError: (cause) =>
    `The download failed: ${cause}.\nCheck your connection, or where models come from, at the foot of this page. Finished files are kept.`,
  MemoryError: (cause) =>
    `There is too little memory: ${cause}.\nClose other tabs and reload this one. For the chat, choose weights of 4 bits or a smaller model.`,
  DeviceError: (cause) =>
    `The GPU failed: ${cause}.\nIt may have run out of memory. Close other tabs and try again, or restart the browser.`,
  FileError: (cause) => `The model cannot be read: ${cause}.`,
};

/** The place where one part of the page shows its long work, which can be stopped and tried again. */
export class Task {
  #parts;
  /** @type {AbortController | undefined} */
  #running;
  /** @type {HTMLElement | undefined} */
  #origin;

  /** @param {string} id */
  constructor(id) {
    const root = find(id, HTMLElement);
    root.append(find("task", HTMLTemplateElement).content.cloneNode(true));
    const part = (/** @type {string} */ query) =>
      /** @type {HTMLElement} */ (root.querySelector(query));
    this.#parts = {
      status: part(".status"),
      amount: part(".amount"),
      bar: part("progress"),
      stop: part(".stop"),
      failure: part(".failure"),
      explanation: part(".failure p"),
      retry: part(".retry"),
    };
    this.#parts.stop.onclick = () => this.#running?.abort();
  }

  get isRunning() {
    return this.#running !== undefined;
  }

  /**
   * Does `work` and shows the text that it gives, unless other work is running.
   * @param {(signal: AbortSignal) => Promise<string>} work
   */
  async run(work) {
    if (this.#running) return;
    const { status, amount, bar, stop, failure, retry } = this.#parts;
    const { signal } = (this.#running = new AbortController());
    const focused = /** @type {HTMLElement} */ (document.activeElement);
    if (focused === retry) this.#origin?.focus();
    else this.#origin = focused;
    failure.hidden = true;
    bar.hidden = stop.hidden = false;
    this.show("Starting…");
    try {
      status.textContent = await work(signal);
    } catch (error) {
      status.textContent = signal.aborted ? "Stopped." : "";
      if (!signal.aborted) this.fail(error, () => this.run(work));
    }
    // The keyboard must not lose its place as the button goes.
    if (document.activeElement === stop) this.#origin?.focus();
    bar.hidden = stop.hidden = true;
    amount.textContent = "";
    this.#running = undefined;
  }

  /**
   * Says what is being done. Screen readers announce each new `activity`, but not each `amount`.
   * @param {string} activity
   * @param {number} [share] How much of it is done, from 0 to 1, if that is known.
   */
  show(activity, share, amount = "") {
    const { status, bar } = this.#parts;
    if (status.textContent !== activity) status.textContent = activity;
    this.#parts.amount.textContent = amount;
    if (Number.isFinite(share)) bar.setAttribute("value", String(share));
    else bar.removeAttribute("value");
  }

  /**
   * @param {unknown} error
   * @param {() => void} [again] What trying again does, if that could help.
   */
  fail(error, again) {
    const { failure, explanation, retry } = this.#parts;
    const { name, message } = /** @type {Error} */ (error);
    const cause = message.replace(/\.$/, "");
    failure.hidden = false;
    explanation.textContent = EXPLANATIONS[name]?.(cause) ?? `That did not work: ${cause}.`;
    retry.hidden = !again;
    retry.onclick = again ?? null;
  }

  dismiss() {
    this.#parts.failure.hidden = true;
  }
}
