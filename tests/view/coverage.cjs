// A sampled trace, one of processes in turn, one that was cut off, and one without allocations.

const assert = require("node:assert/strict");
const { figures, flame, inChromium, intervals, siteNames } = require("./browser.cjs");

/** What one run of scenarios/line_service.c allocates for its payloads, and never frees. */
const PAYLOADS = { count: 1000, bytes: 1000 * 4096 };

const payloadRow = (page) => page.locator(".site", { hasText: "line_service.c:15" });
const text = (page, selector) => page.locator(selector).textContent();

/** The payloads' figures if `runs` processes allocated them and one of those counts as live. */
function payloadFigures(runs) {
  return {
    "peak-bytes": PAYLOADS.bytes,
    "live-bytes": PAYLOADS.bytes,
    "live-count": PAYLOADS.count,
    allocations: runs * PAYLOADS.count,
    "allocated-bytes": runs * PAYLOADS.bytes,
  };
}

inChromium(async (open) => {
  let page = await open("sampled.html");
  assert.match(await text(page, "#notices"), /per 32 KiB was sampled/);
  const shown = await page.locator("data[data-metric]").allTextContents();
  assert.ok(shown.length > 5);
  for (const figure of shown) assert.match(figure, /^~.* \(\d.*–\d.*\)$/);
  // Some 120 payloads are sampled, so an interval reaches about 18% to either side.
  const ends = await intervals(payloadRow(page));
  for (const [metric, truth] of Object.entries(payloadFigures(1))) {
    const [low, high] = ends[metric].map((end) => end / truth);
    assert.ok(
      low < 1 && 1 < high && Math.abs(high - low - 0.35) < 0.07,
      `${metric}: ${low} ${high}`,
    );
  }

  page = await open("turns.html");
  assert.deepEqual(await figures(payloadRow(page)), payloadFigures(5));
  assert.match(await text(page, "#notices"), /4 processes ended earlier/);

  page = await open("cut.html");
  assert.deepEqual(await figures(payloadRow(page)), payloadFigures(1));
  assert.match(await text(page, "#notices.grave"), /cut off/);
  assert.match(await text(page, "#outcome"), /incomplete/);

  page = await open("empty.html");
  assert.deepEqual([await siteNames(page), await flame(page)], [[], {}]);
  assert.deepEqual(Object.values(await figures(page.locator("#totals"))), [0, 0, 0, 0, 0]);
  await page.locator("#timeline").press("Shift+Home");
  assert.match(await text(page, "#range"), /still live .*: 0 B in 0 blocks/);
  await page.locator("#aging").press("ArrowDown");
  assert.match(await text(page, "#tooltip"), /No blocks/);
  await page.locator("#flame").press("ArrowDown");
  assert.doesNotMatch(await page.locator("body").innerHTML(), /NaN|undefined|Infinity/);
});
