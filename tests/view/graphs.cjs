// The leaks and holders of programs/leaky_workers.c.

const assert = require("node:assert/strict");
const { cli, suggested } = require("./cli.cjs");

/** What each process leaks, and what one entry of its cache has. */
const LEAKED = 1000 + 2 * 48 + 3 * 64;
const ENTRY = 16 + 1000;

/** Checks the section against the command that it suggests. Returns that command's JSON. */
async function assertLeaks(tab) {
  const report = suggested(await tab.text("#leaks-foot .command"));
  const rows = await tab.rows("#leaks [data-depth='0']");
  const expected = report.groups.map((it) => ({
    site: it.site,
    cycle: it.cycle,
    leaked: it.direct_bytes + it.indirect_bytes,
    blocks: it.direct_count + it.indirect_count,
    direct: it.direct_bytes,
    indirect: it.indirect_bytes,
  }));
  assert.deepEqual(
    rows.map((it) => ({ site: it.site, cycle: /cycle/.test(it.text), ...it.figures })),
    expected,
  );
  return report;
}

async function assertHolders(tab) {
  const { holders } = suggested(await tab.text("#holders-foot .command"));
  const rows = await tab.rows("#holders [data-depth='0']");
  const expected = holders.slice(0, 10).map((it) => [it.retained_bytes, it.retained_count]);
  assert.deepEqual(
    rows.map(({ figures }) => [figures.holds, figures.blocks]),
    expected,
  );
  return holders;
}

async function leaks(tab) {
  await tab.open("workers");
  const report = await assertLeaks(tab);
  // The worker that is killed leaves no graph.
  assert.equal(report.leaked_bytes, 3 * LEAKED);
  assert.equal((await tab.figures("#tile-leaks")).leaked, 3 * LEAKED);
  assert.match(
    await tab.text("#tile-leaks"),
    /at least.*summed over 3 processes.*as each process ended/,
  );
  assert.match(await tab.text("#verdicts"), /^Leaked: 3\.8 KiB in 18 blocks: .* directly.*Unknown/);
  assert.match(await tab.text("#leaks-graph"), /taken as each process ended/);

  const pids = (await tab.texts("#leaks [data-row='0'] .pids a")).map(Number);
  assert.deepEqual(pids.toSorted(), report.graphs.map((it) => it.pid).toSorted());

  await tab.click("#leaks .label", "3 cycles");
  const parts = await tab.rows("#leaks [data-depth='1']");
  const cycle = report.groups.find((it) => it.cycle);
  assert.deepEqual(
    parts.map((it) => [it.site, it.figures.leaked]),
    cycle.parts.map((it) => [it.site, it.bytes]),
  );

  // The lost body is far less than 5% of its site.
  await tab.click("#leaks button.site-link");
  assert.equal((await tab.figures(".site.open")).leaked, 3000);
  await tab.click("#to-leaks");
  assert.ok(await tab.isFocused("#leaks .label"));

  await tab.choose("#leaks-graph-menu", "“half”");
  assert.match(await tab.text("#leaks-graph .age"), /^taken \d.*s before the end$/);
  assert.equal((await assertLeaks(tab)).leaked_bytes, LEAKED);
}

async function holders(tab) {
  await tab.open("workers");
  const [cache] = await assertHolders(tab);
  assert.equal(cache.retained_bytes, (200 + 300 + 400) * ENTRY + 3 * (16 + 30));
  const rows = await tab.rows("#holders [data-row]");
  assert.deepEqual(
    rows.slice(0, 4).map((it) => it.depth),
    [0, 1, 2, 3],
  );
  assert.match(rows[2].text, /entries→ 900 (struct )?entry/);
  for (const { live_bytes, retained_bytes, sites } of cache.paths) {
    const { figures } = rows.find((it) => it.site === sites[0]);
    assert.deepEqual([figures.own, figures.retained], [live_bytes, retained_bytes]);
  }

  await tab.click("#holders .label", "body");
  assert.equal(await tab.text("#holders .path"), cache.paths[0].path.replaceAll("->", "→"));
  await tab.click("#holders .detail .site-link");
  assert.equal((await tab.row(".site.open")).cells[0], String(cache.paths[0].sites[0]));
  await tab.click("#holders .label", "global g_cache");
  assert.deepEqual(await tab.texts("#holders [data-depth='1']"), []);
  await tab.click("#holders .label", "global g_cache");
  const pids = (await tab.texts("#holders .pids a")).map(Number);
  assert.deepEqual(pids.toSorted(), cache.pids.toSorted());
  await tab.click("#holders .label", "global g_cache");
  await tab.click("#to-holders");
  assert.ok(await tab.isFocused("#holders .marked[data-depth='3'] .label"));
  await tab.press("ArrowLeft", "ArrowLeft", "ArrowLeft");
  assert.ok(await tab.isFocused("#holders [data-depth='2'] [aria-expanded=false]"));
  await tab.press("ArrowRight", "ArrowDown");
  assert.ok(await tab.isFocused("#holders .marked .label"));

  await tab.click("#holder-modes label", "Types");
  const { types } = suggested(await tab.text("#holders-foot .command"));
  const expected = types.map((it) => ({
    retained: it.retained_bytes,
    own: it.live_bytes,
    blocks: it.live_count,
  }));
  assert.deepEqual(
    (await tab.rows("#holders [data-row]")).map((it) => it.figures),
    expected,
  );
}

async function growthBetweenGraphs(tab) {
  const { pid } = cli("report workers.htr").processes.find((it) => it.live_count === 408);
  // The workers had ended by "half", so their caches are no growth.
  await tab.open("workers");
  await tab.click("#holder-modes label", "What grew");
  await tab.choose("#holders-since", "“half”");
  assert.equal((await tab.figures("#holders [data-row]", "g_cache")).change, 100 * ENTRY);
  assert.match(await tab.text("#holders-foot"), /leaves out 2 processes/);

  await tab.open("workers", `#pid=${pid}`);
  await tab.click("#holder-modes label", "What grew");
  await tab.choose("#holders-since", "“half”");
  const [change] = cli(`diff workers.htr@half workers.htr --pid ${pid}`).holders;
  assert.deepEqual(await tab.figures("#holders [data-row]", "g_cache"), {
    change: 100 * ENTRY,
    blocks: change.retained_count,
    old: change.old_retained_bytes,
    new: change.new_retained_bytes,
  });
  await tab.choose("#holders-graph-menu", "“half”");
  await tab.click("#holder-modes label", "Tree");
  assert.equal((await assertHolders(tab))[0].retained_bytes, change.old_retained_bytes);
}

async function momentsOfATree(tab) {
  await tab.open("tree");
  const times = (
    await tab.page.$$eval("#holders-graph-menu option", (all) => all.map((it) => it.text))
  )
    .map((it) => /around (.*)/.exec(it)?.[1])
    .filter(Boolean);
  assert.ok(times.length >= 3, String(times));
  assert.ok(new Set(times).size >= 3, String(times));
  await tab.click("#holder-modes label", "What grew");
  assert.ok((await tab.figures("#holders [data-row]", "g_list")).change > 0);
}

async function inspection(tab) {
  await tab.open("inspected");
  assert.deepEqual(await tab.texts("#sections button"), ["Holders", "Leaks"]);
  assert.match(await tab.text("#tile-lead"), /^Largest holderglobal g_cache/);
  assert.equal(
    (await tab.figures("#tile-live"))["live-bytes"],
    cli("report inspected.htr").totals.live_bytes,
  );
  assert.equal((await assertHolders(tab))[0].retained_count, 202);
  await assertLeaks(tab);
}

module.exports = {
  assertHolders,
  assertLeaks,
  atBothWidths: [leaks, holders],
  atOneWidth: [growthBetweenGraphs, momentsOfATree, inspection],
};
