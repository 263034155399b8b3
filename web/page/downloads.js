// Models from the Hugging Face hub or a mirror of it, kept in the browser's cache storage.

/** @import { Task } from "./task.js" */
import { find, megabytes } from "./dom.js";

const CACHE = "twinsor-models";
const base = find("base", HTMLInputElement);

export function setUpDownloads() {
  base.value = new URL(location.href).searchParams.get("base") ?? "";
  base.onchange = () => {
    const link = new URL(location.href);
    if (base.value) link.searchParams.set("base", base.value);
    else link.searchParams.delete("base");
    history.replaceState(null, "", link);
  };
  find("forget", HTMLButtonElement).onclick = async () => {
    const wasThere = await window.caches?.delete(CACHE).catch(() => false);
    find("forgotten", HTMLElement).textContent = wasThere
      ? "The downloads are deleted."
      : "No downloads are stored.";
  };
}

/**
 * Fetches `model.safetensors` of a `repository` and its other files, and has them loaded.
 * @template T
 * @param {{ repository: string, names: string[] }} model
 * @param {Task} task
 * @param {AbortSignal} signal
 * @param {(checkpoint: File, files: File[]) => Promise<T>} load
 * @returns {Promise<{ loaded: T, remark: string }>}
 */
export async function withDownloads({ repository, names }, task, signal, load) {
  const folder = `${(base.value.trim() || base.placeholder).replace(/\/+$/, "")}/${repository}/resolve/main/`;
  // A private window, or a page that is not on HTTPS, may have no cache.
  const cache = await window.caches?.open(CACHE).catch(() => undefined);
  let remark = "";

  /** @param {string} name */
  async function get(name) {
    let blob = await cache
      ?.match(folder + name)
      .then((kept) => kept?.blob())
      .catch(() => undefined);
    if (!blob) {
      blob = await download(folder, name, task, signal);
      const isKept = await cache?.put(folder + name, new Response(blob)).then(
        () => true,
        () => false,
      );
      if (!isKept) remark = " This browser could not store the download for next time.";
    }
    return new File([blob], name);
  }

  const files = [];
  for (const name of names) files.push(await get(name));
  const checkpoint = await get("model.safetensors");
  try {
    return { loaded: await load(checkpoint, files), remark };
  } catch (error) {
    // A server may have sent something else, such as a page to log in on.
    if (error instanceof Error && error.name === "FileError") {
      await Promise.all([checkpoint, ...files].map(({ name }) => cache?.delete(folder + name)));
    }
    throw error;
  }
}

/**
 * @param {string} folder
 * @param {string} name
 * @param {Task} task
 * @param {AbortSignal} signal
 */
async function download(folder, name, task, signal) {
  const activity = `Downloading ${name}`;
  task.show(activity);
  try {
    // The HTTP cache would hold a second copy.
    const response = await fetch(folder + name, { signal, cache: "no-store" });
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    const total = Number(response.headers.get("Content-Length"));
    let done = 0;
    const counter = new TransformStream({
      transform(chunk, output) {
        done += chunk.length;
        // The length is that of the compressed body, if the server gives one at all.
        if (done <= total)
          task.show(activity, done / total, `${megabytes(done)} of ${megabytes(total)}`);
        else task.show(activity, undefined, megabytes(done));
        output.enqueue(chunk);
      },
    });
    return await new Response(response.body?.pipeThrough(counter)).blob();
  } catch (error) {
    const cause = /** @type {Error} */ (error).message;
    throw new DOMException(`${folder}${name} (${cause})`, "DownloadError");
  }
}
