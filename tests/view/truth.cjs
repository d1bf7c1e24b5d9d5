// Pictures and labels that could mislead.

const assert = require("node:assert/strict");
const { cli } = require("./cli.cjs");

/** How high each summit of an outline is, as a share of the highest. `y` falls as it rises. */
function summits(points) {
  const ys = points.split(" ").map((point) => Number(point.split(",")[1]));
  const [ground, top] = [Math.max(...ys), Math.min(...ys)];
  const isSummit = (y, at) => y < ys[at - 1] && y <= ys[at + 1];
  return ys.filter(isSummit).map((y) => Math.round((10 * (ground - y)) / (ground - top)) / 10);
}

async function spikes(tab) {
  await tab.open("spikes");
  const outlines = (selector) =>
    tab.page.$$eval(selector, (all) => all.map((it) => it.getAttribute("points")));
  const points = (await outlines(".areas polygon")).at(-1).split(" ");
  const upper = summits(points.slice(0, points.length / 2).join(" ")).filter((it) => it > 0.1);
  assert.deepEqual(upper, [1, 0.5, 1, 0.5, 1, 0.5, 1, 0.5, 1, 0.5]);
  const [names, lines] = [await tab.siteNames(), await outlines(".site polyline")];
  for (const name of ["one_block", "many_blocks"]) {
    assert.deepEqual(summits(lines[names.indexOf(name)]), [1, 1, 1, 1, 1], name);
  }
}

async function slightGrowth(tab) {
  await tab.open("slight");
  assert.match(
    await tab.text("#tile-lead"),
    /^Largest at the peakload.*trickle grows, but only to 2\.9 KiB$/,
  );
  await tab.click("#tile-lead button", "trickle");
  assert.match(await tab.text(".site.open"), /trickle.*growing/);
  await tab.open("late");
  assert.match(await tab.text("#tile-lead"), /^Steadyload.*200 MiB that came after start-up/);

  const times = async () => {
    const { time } = await import("view/format.js");
    return [time(62.25, 0.25), time(3600.5, 0.5), time(59.999), time(0.0123, 0.001), time(7200)];
  };
  assert.deepEqual(await tab.page.evaluate(times), ["1m 2.25s", "1h 0.5s", "1m", "12.3 ms", "2h"]);
}

async function deepStacks(tab) {
  await tab.open("tree");
  const rows = async () => new Set((await tab.boxes("#flame div")).map((box) => box.y)).size;
  assert.equal(await rows(), 40);
  await tab.click("#flame + p button", "deeper rows");
  assert.ok((await rows()) > 50);
  assert.deepEqual(await tab.texts("#flame + p button"), []);
}

async function residentMemory(tab) {
  await tab.open("holes");
  const { resident } = cli("report holes.htr --resident");
  const parts = ["heap", "allocator_free", "mapped", "file", "stack", "profiler"];
  const shown = await tab.page.$$eval(".parts data", (all) => all.map((it) => Number(it.value)));
  assert.deepEqual(
    shown,
    parts.map((part) => resident[`${part}_bytes`]),
  );
  const [whole, free] = await tab.boxes(".parts .bar:nth-child(6), .parts .bar:nth-child(6) i");
  assert.ok(Math.abs(free.width / whole.width - shown[1] / resident.rss_bytes) < 0.01);
  for (const [list, name] of [
    [resident.pinning, "make_pin"],
    [resident.untouched, "make_reserve"],
  ]) {
    const { site, figures } = await tab.row("#split [data-row]", name);
    assert.deepEqual([site, figures.resident], [list[0].id, list[0].bytes]);
  }
  assert.deepEqual(await tab.texts("#split [class*=series]"), []);
}

async function gaps(tab) {
  await tab.open("cut");
  const payloads = await tab.row(".site", "line_service.c:15");
  assert.equal(payloads.figures["live-bytes"], 1000 * 4096);
  assert.match(payloads.text, /\[cut: max depth\]/);
  assert.equal(await tab.text("#flame [aria-level='2'].unknown"), "[cut: max depth]");
  assert.match(await tab.text("#notices.grave"), /cut off/);
  assert.match(await tab.text("#outcome"), /incomplete/);
  assert.match(await tab.text("#no-graph"), /heaptrace run --graph/);

  await tab.open("empty");
  assert.deepEqual([await tab.siteNames(), await tab.flame()], [[], {}]);
  assert.deepEqual(Object.values(await tab.figures("#totals")), [0, 0, 0, 0, 0]);
  await tab.tabTo("#timeline");
  await tab.press("Shift+Home");
  assert.match(await tab.text("#range"), /still live .*: 0 B in 0 blocks/);
  await tab.tabTo("#aging");
  await tab.press("ArrowDown");
  assert.match(await tab.text("#tooltip"), /No blocks/);
  await tab.tabTo("#flame");
  await tab.press("ArrowDown");
}

module.exports = { atOneWidth: [spikes, slightGrowth, deepStacks, residentMemory, gaps] };
