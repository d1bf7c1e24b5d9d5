// Each interval in the tiles and the table is the report's. One for a range of births holds the truth.

const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { inChromium, siteRow } = require("./browser.cjs");

/** The ends of each figure's interval inside an element, by its key in a report. */
async function intervals(locator) {
  const shown = await locator
    .locator("data[data-metric]")
    .evaluateAll((all) => all.map((it) => [it.dataset.metric, it.value, it.lastChild.title]));
  const ends = (value, title) => /: (.*) to (.*)/.exec(title ?? `: ${value} to ${value}`).slice(1);
  return new Map(
    shown.map(([metric, value, title]) => [
      metric.replace("-", "_"),
      ends(value, title).map((end) => Number(end.replaceAll(",", ""))),
    ]),
  );
}

async function compare(locator, figures) {
  const shown = await intervals(locator);
  assert.ok(shown.size >= 3);
  for (const [key, ends] of shown) {
    const expected = figures.intervals[key];
    const isClose = (end, at) => Math.abs(end - expected[at]) <= 1 + end / 1e4;
    assert.ok(ends.every(isClose), `${key}: ${ends}, not ${expected}`);
  }
}

inChromium(async (open) => {
  let page;
  for (const name of ["patterns", "mixed_sizes"]) {
    page = await open(`${name}.html`);
    const { totals, sites } = JSON.parse(readFileSync(`${name}.json`));
    await compare(page.locator("#totals"), totals);
    assert.ok(sites.length >= 2);
    for (const site of sites) await compare(siteRow(page, site.frames.at(-1).function), site);
  }

  const live = async () => (await intervals(siteRow(page, "obtain"))).get("live_bytes");
  const [low, high] = await live();
  assert.ok(low < 4e6 && 4e6 < high && high - low > 1.5e6, `${low} to ${high}`);
  await page.locator("#timeline").press("End");
  await page.locator("#timeline").press("Shift+Home");
  assert.match(await page.locator("body").textContent(), /[Bb]orn (from|between)/);
  const ranged = await live();
  assert.ok(ranged[0] < 4e6 && 4e6 < ranged[1] && ranged[1] - ranged[0] > 1.5e6, `${ranged}`);
});
