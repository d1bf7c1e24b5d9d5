// programs/crowd.cpp: long names, snapshots close together, and more rows than a page shows.

const assert = require("node:assert/strict");
const { assertFigures, cli } = require("./cli.cjs");

const overlap = (a, b) =>
  a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;

async function longNames(tab) {
  await tab.open("crowd");
  await tab.hover("#flame div", "restock");
  for (const place of ["#tile-lead", "#legend", ".site", "#split", "#tooltip"]) {
    const isInSight = (all) => {
      const name = all.find((it) => it.textContent === "::restock");
      const [own, around] = [name, name.closest("td, .card, #tooltip")].map((it) =>
        it.getBoundingClientRect(),
      );
      return (
        name.scrollWidth <= name.clientWidth + 1 && own.right <= Math.min(around.right, innerWidth)
      );
    };
    assert.ok(await tab.page.$$eval(`${place} .function > *`, isInSight), place);
  }

  const labels = await tab.boxes("#timeline .marker text");
  assert.equal(labels.length, 6 + 1);
  labels.forEach((box, at) => assert.ok(!labels.slice(at + 1).some((it) => overlap(box, it))));
  const names = (await tab.text("#timeline, #snapshot-key")).match(
    /after-the-nightly-import-of-region-\d/g,
  );
  assert.equal(new Set(names).size, 6);
}

async function manyRows(tab) {
  await tab.open("crowd");
  const report = cli("report crowd.htr");
  assert.match(
    await tab.text("#site-count"),
    new RegExp(`of ${report.sites.length.toLocaleString("en")} sites`),
  );
  await tab.click("#more-sites");
  await tab.tabTo("#sites-next");
  await tab.press("Enter", "Enter");
  assert.ok(await tab.isFocused("#sites-next"));
  assert.match(await tab.text("#sites-foot"), /81–120 of/);
  assert.equal((await tab.siteNames()).length, 40);

  // The C++ runtime's own site has no lines, so the reports give its address.
  const address = report.sites.map((it) => it.frames.at(-1).function).find((it) => /\+0x/.test(it));
  await tab.fill("#site-search", address.slice(address.indexOf("0x")));
  assert.deepEqual(await tab.siteNames(), [address]);
  await tab.fill("#site-search", "");
  const [shown] = await tab.siteNames();
  await tab.fill("#site-search", shown);
  assert.deepEqual(await tab.siteNames(), [shown]);

  // Among so many processes, the parent's own page has less room than it needs.
  const { pid } = report.processes.find((it) => it.allocations > 2000);
  await tab.follow(() => tab.click(`#only-${pid}`));
  assert.match(
    await tab.text("#notices"),
    /leaves out the rows of \d+ small sites and the frames of [\d,]+ small stacks/,
  );
  const { totals, sites } = cli(`report crowd.htr --pid ${pid}`);
  assertFigures(await tab.figures("#totals"), totals);
  await tab.fill("#site-search", "branch");
  assertFigures(
    await tab.figures(".site"),
    sites.find((it) => it.allocations === 16_384),
  );
  await tab.click("#flame-metrics label", "Allocations");
  const flame = await tab.flame();
  assert.deepEqual([flame.all, flame["[smaller stacks]"] > 8000], [totals.allocations, true]);
}

module.exports = { atBothWidths: [longNames], atOneWidth: [manyRows] };
