/** @import { Checked, Finding, Plan } from "./protocol.js" */
import { count, find, followEnd, make } from "./dom.js";
import { Engine } from "./engine.js";
import { Task } from "./task.js";

const LABELS = { differs: "DIFFERS", unsupported: "n/a", "not-run": "not run" };
const FAULTY = "tanh";

const task = new Task("check-task");
const results = find("check-results", HTMLElement);
const table = find("check-table", HTMLTableElement);
const differences = find("check-differences", HTMLUListElement);
const report = find("check-report", HTMLTextAreaElement);
const copied = find("check-copied", HTMLElement);

/** @param {string | undefined} gpu Its name, if there is one. */
export function setUpCheck(gpu) {
  find("check-form", HTMLFormElement).onsubmit = (event) => {
    event.preventDefault();
    if (gpu) task.run((signal) => check(gpu, signal));
    else task.fail(new Error("there is no GPU to check. The top of this page says what to do"));
  };
  find("check-copy", HTMLButtonElement).onclick = async () => {
    try {
      await navigator.clipboard.writeText(report.value);
      copied.textContent = "The report is copied.";
    } catch {
      find("check-details", HTMLDetailsElement).open = true;
      report.select();
      copied.textContent = "The browser would not copy the report, so it is selected for you.";
    }
  };
}

/**
 * @param {string} gpu
 * @param {AbortSignal} signal
 */
async function check(gpu, signal) {
  const only = find("check-only", HTMLInputElement)
    .value.split(/[\s,]+/)
    .filter(Boolean);
  const faulty = find("check-fault", HTMLInputElement).checked ? FAULTY : undefined;
  if (faulty && only.length) only.push(faulty);

  /** @type {Checked[]} */
  const rows = [];
  /** @type {Plan} */
  let plan;
  let total = 0;
  const planted = faulty ? ` A fault was planted in ${faulty}.` : "";
  const outcome = () => summary(rows, total) + planted;

  results.hidden = true;
  const engine = new Engine();
  await engine.guard(signal, () =>
    engine.call("check", { only, faulty }, (event) => {
      if (event.kind === "plan") {
        // The floats come first, so that a narrow screen shows them.
        plan = { ...event, dtypes: event.dtypes.toReversed() };
        startTable(plan);
      } else if (event.kind === "begin") {
        total = event.total;
        task.show("Checking", event.done / total, `${event.op}, ${event.done + 1} of ${total}`);
      } else {
        followEnd(find("check-scroller", HTMLElement), () => addRow(plan, event, rows.at(-1)));
        rows.push(event);
      }
      const heading = `Twinsor ${plan.version}, WebGPU on ${gpu}, against the reference`;
      report.value = [
        heading,
        navigator.userAgent,
        outcome(),
        ...rows.flatMap(faults),
        "",
        ...lines(plan, rows),
      ].join("\n");
    }),
  );
  engine.close();
  return outcome();
}

/** @param {Plan} plan */
function startTable({ dtypes }) {
  const names = ["op", ...dtypes].map((name) => make("th", { scope: "col" }, name));
  table.replaceChildren(make("thead", {}, make("tr", {}, ...names)));
  differences.replaceChildren();
  copied.textContent = "";
  results.hidden = false;
}

/**
 * @param {Plan} plan
 * @param {Checked} row
 * @param {Checked | undefined} previous
 */
function addRow(plan, row, previous) {
  if (row.family !== previous?.family) {
    const family = make("th", { scope: "rowgroup", colSpan: plan.dtypes.length + 1 }, row.family);
    table.append(make("tbody", {}, make("tr", {}, family)));
  }
  const cells = columns(plan, row).map((finding) =>
    make(
      "td",
      finding ? { className: finding.verdict, title: finding.detail } : {},
      label(finding),
    ),
  );
  table.lastElementChild?.append(make("tr", {}, make("th", { scope: "row" }, row.op), ...cells));
  differences.append(...faults(row).map((fault) => make("li", {}, fault)));
}

/** @type {(plan: Plan, row: Checked) => (Finding | undefined)[]} */
const columns = ({ dtypes }, { findings }) =>
  dtypes.map((dtype) => findings.find((it) => it.dtype === dtype));

/** @type {(row: Checked) => string[]} */
const faults = ({ op, findings }) =>
  findings
    .filter((it) => it.verdict === "differs")
    .map((it) => `${op} in ${it.dtype} ${it.detail}`);

/** @param {Finding | undefined} finding */
function label(finding) {
  if (!finding) return "";
  if (finding.verdict !== "agrees") return LABELS[finding.verdict];
  return finding.worstError === 0 ? "0" : Math.max(finding.worstError, 0.1).toFixed(1);
}

/**
 * The table as text.
 * @param {Plan} plan
 * @param {Checked[]} rows
 */
function lines(plan, rows) {
  const width = Math.max(2, ...rows.map(({ op }) => op.length));
  /** @type {(name: string, cells: string[]) => string} */
  const line = (name, cells) =>
    (name.padEnd(width) + cells.map((cell) => cell.padStart(9)).join("")).trimEnd();
  return [
    line("op", plan.dtypes),
    ...rows.map((row) => line(row.op, columns(plan, row).map(label))),
  ];
}

/**
 * Counts each op once, by its gravest finding. A dtype that WebGPU lacks counts for nothing.
 * @param {Checked[]} rows
 * @param {number} total
 */
function summary(rows, total) {
  const tally = { differs: 0, "not-run": 0, agrees: 0, unsupported: 0 };
  const verdicts = /** @type {Finding["verdict"][]} */ (Object.keys(tally));
  for (const { findings } of rows) {
    tally[
      verdicts.find((verdict) => findings.some((it) => it.verdict === verdict)) ?? "unsupported"
    ]++;
  }
  const verdict = tally.differs
    ? `A difference in ${count(tally.differs, "op")}.`
    : "No difference.";
  const extent =
    rows.length < total ? `Unfinished, after ${rows.length} of ${total} ops` : count(total, "op");
  return `${verdict} ${extent}: ${tally.agrees} agreed, ${tally["not-run"]} not run, ${tally.unsupported} n/a.`;
}
