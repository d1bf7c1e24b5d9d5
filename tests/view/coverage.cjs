// A sampled trace, one that was cut off, and one without allocations.

const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { figures, inChromium, siteNames } = require("./browser.cjs");

inChromium(async (open) => {
  let page = await open("sampled.html");
  assert.match(await page.locator("#notices").textContent(), /per 32 KiB was sampled/);
  const shown = await page.locator("data[data-metric]").allTextContents();
  assert.ok(shown.length > 5);
  for (const text of shown) assert.match(text, /^~.* \(\d.*–\d.*\)$/);

  // The page computes intervals itself, and must agree with the report.
  const { totals } = JSON.parse(readFileSync("sampled.json"));
  for (const [metric, value] of Object.entries(await figures(page.locator("#totals")))) {
    const key = metric.replace("-", "_");
    assert.equal(value, totals[key]);
    const title = await page.locator(`#totals [data-metric=${metric}] small`).getAttribute("title");
    const ends = /: (.*) to (.*)/.exec(title.replaceAll(",", "")).slice(1).map(Number);
    const expected = totals.intervals[key];
    assert.ok(ends[0] < value && value < ends[1], title);
    ends.forEach((end, at) => assert.ok(Math.abs(end - expected[at]) <= 1 + end / 1e4, title));
  }

  page = await open("cut.html");
  assert.match(await page.locator("#notices.grave").textContent(), /cut off/);
  assert.match(await page.locator("#outcome").textContent(), /incomplete/);

  page = await open("empty.html");
  assert.deepEqual(await siteNames(page), []);
  assert.equal((await figures(page.locator("#totals"))).allocations, 0);
  await page.locator("#timeline").press("Shift+Home");
  await page.locator("#aging").press("ArrowDown");
  await page.locator("#flame").press("ArrowDown");
  assert.doesNotMatch(await page.locator("body").innerHTML(), /NaN|undefined|Infinity/);
});
