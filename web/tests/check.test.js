import assert from "node:assert/strict";
import { test } from "node:test";
import { visit } from "./visit.js";

/** An op for each kind of shader. The whole catalogue takes too long in software. */
const SHARE = "to_dtype, add, tanh, argmax, cumsum, softmax, sort, gather, nonzero";
const asked = process.env.TWINSOR_TEST_OPS ?? SHARE;

test("the check ends with no difference", async (t) => {
  const tab = await visit(t, { timeout: 0 });
  const outcome = await tab.check(asked === "all" ? "" : asked);
  t.diagnostic(outcome);
  assert.deepEqual(await tab.page.locator("#check-differences > li").allTextContents(), []);
  assert.match(outcome, /^No difference\. \d+ ops?: [1-9]\d* agreed/);
  const rows = Object.entries(await tab.table());
  assert.equal(rows.length, Number(outcome.match(/\d+/)));
  const notRun = rows.filter(([, cells]) => Object.values(cells).includes("not run"));
  t.diagnostic(`Not run: ${notRun.map(([op]) => op).join(", ")}`);
});

test("a planted fault and an op that is not run show in the table and the report", async (t) => {
  const tab = await visit(t, { context: { permissions: ["clipboard-read", "clipboard-write"] } });
  await tab.page.check("#check-fault");
  assert.match(
    await tab.check("abs nonzero"),
    /^A difference in 1 op\. 3 ops: 1 agreed, 1 not run/,
  );
  const { abs, tanh, nonzero } = await tab.table();
  assert.deepEqual([abs.f32, tanh.f32, nonzero.bool], ["0", "DIFFERS", "not run"]);
  await tab.sees("#check-differences > li", /^tanh in f32 differs/);

  await tab.page.click("#check-copy");
  await tab.sees("#check-copied", "is copied");
  const report = await tab.page.evaluate(() => navigator.clipboard.readText());
  for (const line of [
    /^Twinsor \d.* on .*swiftshader/i,
    /A fault was planted in tanh/,
    /^tanh .*DIFFERS/m,
    /^nonzero .*not run/m,
  ]) {
    assert.match(report, line);
  }
});

test("the table fills in as the check runs, which can be stopped and run again", async (t) => {
  const tab = await visit(t);
  assert.match(await tab.check("no_such_op"), /no op or family called `no_such_op`/);
  await tab.page.fill("#check-only", "");
  await tab.page.click("#check-run");
  await tab.page.locator("#check-table td.agrees").first().waitFor();
  await tab.page.click("#check-task .stop");
  assert.equal(await tab.outcome("check"), "Stopped.");
  assert.match(await tab.page.inputValue("#check-report"), /Unfinished, after \d+ of \d+ ops/);
  assert.match(await tab.check("abs"), /^No difference\. 1 op: 1 agreed/);
});
