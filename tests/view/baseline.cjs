// programs/leaky_workers.c, beside a run with half as many entries.

const assert = require("node:assert/strict");
const { cli, suggested } = require("./cli.cjs");

const sides = (change, key) => ({
  change: change[key],
  old: change.old[key],
  new: change.new[key],
});

async function baseline(tab) {
  await tab.open("workers-changed");
  const command = await tab.text("#comparison-foot");
  assert.equal(command, "heaptrace diff old.htr workers.htr");
  const { totals, sites, holders } = suggested(command);
  const entries = 50 * (2 + 3 + 4 + 5);
  assert.equal(totals.live_bytes, entries * 1016);

  for (const [metric, label] of [
    ["live-bytes", "Live"],
    ["peak-bytes", "At peak"],
    ["allocations", "Allocations"],
  ]) {
    const key = metric.replace("-", "_");
    assert.deepEqual(await tab.figures(`[data-total=${metric}]`), sides(totals, key));
    await tab.click("#compared-metrics label", label);
    const rows = (await tab.rows("#compared-sites [data-row]")).map((it) => [it.site, it.figures]);
    const changed = sites.filter((it) => it[key] !== 0).map((it) => [it.id, sides(it, key)]);
    assert.deepEqual(new Map(rows), new Map(changed));
    const flame = await tab.flame("diff-flame", "change");
    assert.deepEqual([flame.all, flame.add_entry > 0], [totals[key], true]);
  }
  assert.equal(
    (await tab.figures("#compared-holders [data-row]", "g_cache")).change,
    holders[0].retained_bytes,
  );

  await tab.click("#compared-metrics label", "At peak");
  const [atPeak] = cli("diff old.htr@peak workers.htr@peak").holders;
  assert.notEqual(atPeak.retained_bytes, holders[0].retained_bytes);
  assert.equal(
    (await tab.figures("#compared-holders [data-row]", "g_cache")).change,
    atPeak.retained_bytes,
  );
  await tab.click("#compared-metrics label", "Allocations");

  await tab.fill("#diff-flame-search", "add_entry");
  assert.equal((await tab.figures("#diff-flame-found")).change, 2 * entries);
  await tab.hover("#diff-flame .grew", "main");
  assert.deepEqual(await tab.figures("#tooltip"), sides(totals, "allocations"));

  await tab.follow(() => tab.click("#scope a", "Open the baseline"));
  assert.equal(
    (await tab.figures("#totals"))["peak-bytes"],
    cli("report old.htr").totals.peak_bytes,
  );
}

async function tracesOfOneName(tab) {
  await tab.open("namesakes");
  assert.equal(await tab.text("#comparison-foot"), "heaptrace diff before/workers.htr workers.htr");
  await tab.follow(() => tab.click("#scope a", "Open the baseline"));
  assert.equal(await tab.text("#leaks-foot .command"), "heaptrace leaks before/workers.htr");
}

module.exports = { atBothWidths: [baseline], atOneWidth: [tracesOfOneName] };
