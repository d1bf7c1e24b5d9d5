// The card on resident memory, for the scenario with pinned holes.

const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { inChromium } = require("./browser.cjs");

const PARTS = ["heap", "allocator_free", "mapped", "file", "stack", "profiler"];

inChromium(async (open) => {
  let page = await open("end.html");
  const text = await page.locator("#split").innerText();
  assert.match(text, /7\d\.\d MiB free, kept by the allocator/);
  assert.match(text, /keep resident\s+7\d\.\d MiB #\d+ make_pin/);
  assert.match(text, /not resident\s+25\d MiB #\d+ make_reserve/);

  const { resident } = JSON.parse(readFileSync("report.json"));
  const widths = await page
    .locator(".split-bar > *")
    .evaluateAll((all) => all.map((it) => it.getBoundingClientRect().width));
  const whole = widths.reduce((sum, width) => sum + width);
  assert.equal(widths.length, PARTS.length);
  PARTS.forEach((part, at) => {
    const share = resident[`${part}_bytes`] / resident.rss_bytes;
    assert.ok(Math.abs(widths[at] / whole - share) < 0.02, `${part}: ${widths}`);
  });

  page = await open("peak.html");
  assert.ok(await page.locator("#split").isHidden());
});
