// Each estimate in the tiles, the table and a search is the report's, and reads as an estimate. The
// interval for a range of births holds the truth.

const assert = require("node:assert/strict");
const { assertFigures, cli } = require("./cli.cjs");

/** The report sums variances in single precision. */
function compare({ figures, intervals }, reported, count) {
  assertFigures(figures, reported, count);
  for (const [metric, ends] of Object.entries(intervals)) {
    const expected = reported.intervals[metric.replace("-", "_")];
    const isClose = (end, at) => Math.abs(end - expected[at]) <= 1 + end / 1e4;
    assert.ok(ends.every(isClose), `${metric}: ${ends}, not ${expected}`);
  }
}

async function intervals(tab) {
  for (const [name, search] of [
    ["patterns", "in_step|rare"],
    ["mixed_sizes", "only_large"],
  ]) {
    await tab.open(name);
    assert.match(await tab.text("#notices"), /per 64 KiB was sampled/);
    const { totals, sites } = cli(`report ${name}.htr`);
    compare(await tab.row("#totals"), totals, 5);
    const rows = await tab.rows(".site");
    assert.ok(sites.length >= 2);
    for (const site of sites)
      compare(
        rows.find((it) => it.cells[0] === String(site.id)),
        site,
        5,
      );
    for (const text of await tab.texts("#tile-allocations data")) {
      assert.match(text, /^~[\d.]{1,4}\D.*\(\d.*–\d.*\)$/);
    }
    await tab.fill("#flame-search", search);
    compare(await tab.row("#flame-found"), cli(`report ${name}.htr --match '${search}'`).totals, 1);
  }

  const holdsTruth = async () => {
    const [low, high] = (await tab.row(".site", "obtain")).intervals["live-bytes"];
    assert.ok(low < 4e6 && 4e6 < high && high - low > 1.5e6, `${low} to ${high}`);
  };
  await holdsTruth();
  await tab.tabTo("#timeline");
  await tab.press("Shift+Home");
  assert.match(await tab.text("#range"), /^Born between/);
  await holdsTruth();
}

module.exports = { atOneWidth: [intervals] };
