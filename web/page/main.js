import { setUpChat } from "./chat.js";
import { setUpCheck } from "./check.js";
import { find } from "./dom.js";
import { setUpDownloads } from "./downloads.js";
import { setUpSearch } from "./search.js";

function adviceWithoutGpu() {
  if (!isSecureContext)
    return "Browsers offer WebGPU only over HTTPS or on localhost, so open the page there.";
  if (!navigator.gpu)
    return "This browser has no WebGPU. Update it, or try a current Chrome, Edge, Firefox or Safari.";
  return "This browser has WebGPU, but offers no GPU. Turn on graphics acceleration in its settings, and update your graphics driver. In Chrome, chrome://gpu says what is missing.";
}

/** @param {GPUAdapterInfo} info */
function describe({ description, vendor, architecture, isFallbackAdapter }) {
  const name = description || `${vendor} ${architecture}`.trim() || "an unnamed GPU";
  return isFallbackAdapter ? `${name}, in software` : name;
}

const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
const gpu = adapter ? describe(adapter.info) : undefined;
const device = gpu ? "wgpu" : "cpu";

setUpDownloads();
setUpChat(device);
setUpSearch(device);
setUpCheck(gpu);

find("device", HTMLElement).textContent = gpu ? `WebGPU on ${gpu}` : "No WebGPU: on the CPU";
if (!gpu) {
  find("no-webgpu", HTMLElement).hidden = false;
  find("no-webgpu-advice", HTMLElement).textContent = adviceWithoutGpu();
}
