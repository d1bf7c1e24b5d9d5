// Each estimate in the tiles, the table and a search is the report's. The interval for a range of
// births holds the truth.

const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { figures, inChromium, intervals, siteRow } = require("./browser.cjs");

/** The page shows `count` figures in an element. The report sums variances in single precision. */
async function compare(locator, count, reported) {
  const [values, shown] = [await figures(locator), Object.entries(await intervals(locator))];
  assert.equal(shown.length, count);
  for (const [metric, ends] of shown) {
    const key = metric.replace("-", "_");
    assert.equal(values[metric], reported[key]);
    const expected = reported.intervals[key];
    const isClose = (end, at) => Math.abs(end - expected[at]) <= 1 + end / 1e4;
    assert.ok(ends.every(isClose), `${key}: ${ends}, not ${expected}`);
  }
}

inChromium(async (open) => {
  let page;
  for (const [name, search] of [
    ["patterns", "in_step|rare"],
    ["mixed_sizes", "only_large"],
  ]) {
    page = await open(`${name}.html`);
    const { totals, sites } = JSON.parse(readFileSync(`${name}.json`));
    await compare(page.locator("#totals"), 5, totals);
    assert.ok(sites.length >= 2);
    for (const site of sites) await compare(siteRow(page, site.frames.at(-1).function), 5, site);

    await page.getByLabel("Search functions").fill(search);
    const found = JSON.parse(readFileSync(`${name}.search.json`)).totals;
    await compare(page.locator("#flame-found"), 1, found);
  }

  const live = async () => (await intervals(siteRow(page, "obtain")))["live-bytes"];
  const [low, high] = await live();
  assert.ok(low < 4e6 && 4e6 < high && high - low > 1.5e6, `${low} to ${high}`);
  await page.locator("#timeline").press("End");
  await page.locator("#timeline").press("Shift+Home");
  assert.match(await page.locator("#range").textContent(), /^Born between/);
  const ranged = await live();
  assert.ok(ranged[0] < 4e6 && 4e6 < ranged[1] && ranged[1] - ranged[0] > 1.5e6, `${ranged}`);
});
