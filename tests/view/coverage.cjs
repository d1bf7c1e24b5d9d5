// A sampled trace, one of processes in turn, one that was cut off, and one without allocations.

const assert = require("node:assert/strict");
const { figures, inChromium, siteNames } = require("./browser.cjs");

inChromium(async (open) => {
  let page = await open("sampled.html");
  assert.match(await page.locator("#notices").textContent(), /per 32 KiB was sampled/);
  const shown = await page.locator("data[data-metric]").allTextContents();
  assert.ok(shown.length > 5);
  for (const text of shown) assert.match(text, /^~.* \(\d.*–\d.*\)$/);

  page = await open("turns.html");
  const totals = await figures(page.locator("#totals"));
  assert.ok(totals["live-bytes"] <= totals["peak-bytes"], JSON.stringify(totals));
  assert.match(await page.locator("#notices").textContent(), /processes ended earlier/);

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
