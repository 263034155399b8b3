/** @import { Calls } from "./protocol.js" */

/** A worker with its own copy of Twinsor and its own device. It takes one call at a time. */
export class Engine {
  #worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  /** @type {(error: Error) => void} */
  #reject = () => {};
  /** @type {Error | undefined} */
  #causeOfEnd;

  constructor() {
    this.#worker.onerror = () => this.close(new Error("the page’s code could not be loaded"));
  }

  get isOpen() {
    return !this.#causeOfEnd;
  }

  /**
   * @template {keyof Calls} Name
   * @param {Name} name
   * @param {Calls[Name]["input"]} input
   * @param {(event: Calls[Name]["event"]) => boolean | void} [hear] Returns false to end a reply.
   * @returns {Promise<Calls[Name]["output"]>}
   */
  call(name, input, hear) {
    return new Promise((resolve, reject) => {
      if (this.#causeOfEnd) throw this.#causeOfEnd;
      this.#reject = reject;
      this.#worker.onmessage = ({ data }) => {
        if ("event" in data) {
          this.#worker.postMessage({ goesOn: hear?.(data.event) !== false });
        } else if ("error" in data) {
          const error = Object.assign(new Error(), data.error);
          if (data.isFatal) this.close(error);
          else reject(error);
        } else {
          resolve(data.output);
        }
      };
      this.#worker.postMessage({ name, input });
    });
  }

  /** Frees all that the worker holds. A call that is running fails with `cause`. */
  close(cause = new Error("the worker has ended")) {
    this.#worker.terminate();
    this.#causeOfEnd ??= cause;
    this.#reject(cause);
  }

  /**
   * Does `work`. If it fails or `signal` stops it, the engine is closed.
   * @template T
   * @param {AbortSignal} signal
   * @param {() => Promise<T>} work
   */
  async guard(signal, work) {
    const stop = () => this.close(signal.reason);
    signal.addEventListener("abort", stop);
    try {
      signal.throwIfAborted();
      return await work();
    } catch (error) {
      this.close();
      throw error;
    } finally {
      signal.removeEventListener("abort", stop);
    }
  }
}
