// The timeline, the sites and the flame graph of programs/phases.c, whose figures are known.

const assert = require("node:assert/strict");
const { assertFigures, assertSites, cli, suggested } = require("./cli.cjs");

const SPIKE = 4 << 20;
const PEAK = 100_000 + 1_000_000 + SPIKE;
const SECOND_PHASE = { "live-bytes": 500_000, "live-count": 100, "peak-bytes": 1_000_000 + SPIKE };

async function table(tab) {
  await tab.open("phases");
  const report = cli("report phases.htr");
  assertFigures(await tab.figures("#totals"), report.totals);
  assert.deepEqual([report.totals.peak_bytes, report.totals.live_bytes], [PEAK, 660_000]);
  assert.match(await tab.text("#outcome"), /exited after .* no events lost/);
  assert.deepEqual(await tab.texts("#notices li"), []);
  assert.deepEqual(await tab.siteNames(), ["spike", "middle", "early", "late", "churn"]);
  await assertSites(tab, report);

  await tab.click("#sort-allocations");
  assert.deepEqual(await tab.siteNames(), ["churn", "middle", "early", "late", "spike"]);
  await tab.click("#sort-allocations");
  assert.deepEqual(await tab.siteNames(), ["spike", "late", "early", "middle", "churn"]);
  await tab.click("#sort-trend");
  const trends = await tab.texts(".site .badge");
  assert.deepEqual(trends, report.sites.map((site) => site.trend).toSorted());

  await tab.fill("#site-search", "^EAR|late");
  await assertSites(tab, cli("report phases.htr --match '^ear|late'"));
  const { id } = report.sites.at(-1);
  for (const typed of [`#${id}`, `#${id} churn`, "churn phases.c:27"]) {
    await tab.fill("#site-search", typed);
    assert.deepEqual(await tab.siteNames(), ["churn"], typed);
  }

  await tab.click(".site", "churn");
  const stack = await tab.texts(".frames li");
  assert.deepEqual(stack.slice(0, 2), ["churnphases.c:27", "second_phasephases.c:37"]);
  assert.equal((await tab.texts(".histogram"))[0], "≤ 64 B5,000");
  await tab.click(".frames button", "standard library frames");
  assert.equal((await tab.texts(".frames code")).at(-1), "_start");
  await tab.click("#to-flame");
  assert.deepEqual(await tab.flame(), { all: 5000, main: 5000, second_phase: 5000, churn: 5000 });
}

async function flameGraph(tab) {
  await tab.open("phases");
  const atPeak = {
    second_phase: 1_000_000 + SPIKE,
    spike: SPIKE,
    middle: 1_000_000,
    early: 100_000,
  };
  assert.deepEqual(await tab.flame(), { all: PEAK, main: PEAK, ...atPeak });
  await tab.click("#flame-metrics label", "Live blocks");
  const live = { second_phase: 100, middle: 100, early: 100, late: 30 };
  assert.deepEqual(await tab.flame(), { all: 230, main: 230, ...live });
  const found = async (typed) => {
    await tab.fill("#flame-search", typed);
    return tab.text("#flame-found");
  };
  // A stack with two matches counts once, and a frame that is hidden counts for nothing.
  assert.equal(await found("second|middle|late"), "130 (56.5%) match");
  assert.equal((await tab.texts("#flame .match")).length, 3);
  assert.equal(await found("new["), "No match");
  assert.equal(await found("libc_start"), "Only standard library frames match");
  assert.equal(await found("libc_start|late"), "30 (13%) match");

  await tab.click("#flame div", "late");
  assert.deepEqual(await tab.flame(), { all: 230, main: 230, late: 30 });
  assert.equal(new Set((await tab.boxes("#flame div")).map((box) => box.width)).size, 1);
  assert.equal(await found("early"), "No match");
  await tab.click("#flame-inverted");
  assert.deepEqual((await tab.texts("[aria-level='2']")).toSorted(), ["early", "late", "middle"]);
  await tab.click("#flame-libraries");
  assert.equal(await found("libc_start"), "230 (100%) match");
}

/** Checks the range bar and the table against the command that the bar suggests. */
async function assertRange(tab) {
  const report = suggested(await tab.text("#range .command"));
  assertFigures(await tab.figures("#range"), report.totals, 3);
  await assertSites(tab, report, 3, (site) => site.live_bytes + site.peak_bytes > 0);
}

async function dragging(tab) {
  await tab.open("phases");
  const { mouse } = tab.page;
  const drag = async (from, to) => {
    await mouse.move(...from);
    await mouse.down();
    await mouse.move(...to, { steps: 2 });
    await mouse.up();
  };
  const marks = (await tab.boxes("#timeline .marker circle"))
    .slice(0, 2)
    .toSorted((a, b) => a.x - b.x);
  const [one, two] = marks.map((box) => [
    Math.round(box.x + box.width / 2),
    Math.round(box.y + 100),
  ]);
  await mouse.move(...two);
  assert.match(
    await tab.text("#tooltip"),
    /“two”.*1\.0 MiB.*middle977 KiB.*early97\.7 KiB.*resident\d/,
  );
  // A hand is not exact.
  await drag([two[0] + 3, two[1]], [one[0] - 3, one[1]]);
  assert.match(
    await tab.text("#range"),
    /^Born between “one” .* and “two” .* --born-after one --born-before two/,
  );
  assert.deepEqual(await tab.figures("#range"), SECOND_PHASE);
  await assertRange(tab);
  const all = 500_000;
  assert.deepEqual(await tab.flame(), { all, main: all, second_phase: all, middle: all });
  assert.deepEqual(await tab.texts("#flame-metrics label"), [
    "At peak",
    "Live at end",
    "Live blocks",
  ]);

  await drag([one[0] - 30, one[1]], [two[0] - 30, two[1]]);
  assert.match(await tab.text("#range .command"), /--born-after \d+.?s --born-before \d+.?s$/);
  await assertRange(tab);
  await tab.click("#clear-range");
  assert.equal((await tab.siteNames()).length, 5);
  await tab.choose("#range-from", "two");
  assert.deepEqual(await tab.siteNames(), ["late"]);
  await assertRange(tab);
}

/** Points at every square of the aging picture that has blocks, and sums what it tells. */
async function aging(tab) {
  await tab.open("phases");
  await tab.hover("#aging");
  const sums = {};
  for (const { x, y, width, height } of await tab.boxes(".squares path")) {
    await tab.page.mouse.move(Math.round(x + width / 2), Math.round(y + height / 2));
    const [born, freed] = (await tab.texts("#tooltip p")).map(
      (it) => /between (.*s)/.exec(it)?.[1],
    );
    const fate = !freed ? "never" : freed === born ? "at once" : "later";
    for (const row of await tab.texts("#tooltip .row")) {
      const [, name, blocks] = /^(\D+).* in ([\d,]+) block/.exec(row);
      // A block that is freed at once may yet straddle two squares.
      const key = `${name} ${/spike|other/.test(name) && freed ? "freed" : fate}`;
      sums[key] = (sums[key] ?? 0) + Number(blocks.replace(",", ""));
    }
  }
  assert.deepEqual(sums, {
    "early never": 100,
    "middle never": 100,
    "middle later": 100,
    "late never": 30,
    "spike freed": 1,
    "other sites freed": 5000,
  });
}

async function keyboard(tab) {
  await tab.open("phases");
  await tab.tabTo("#timeline");
  assert.match(await tab.text("#tooltip"), /^Live at/);
  await tab.press("Home", "Shift+End");
  assert.equal((await tab.figures("#range"))["live-bytes"], 660_000);
  await tab.press("Escape", "Home", "PageDown", "PageDown", "Shift+Home");
  await assertRange(tab);
  await tab.tabTo("#clear-range");
  await tab.press("Enter");
  assert.ok(await tab.isFocused("#timeline"));
  await tab.tabTo("#aging");
  assert.match(await tab.text("#tooltip"), /never freed/);

  await tab.tabTo("#sort-live-bytes");
  await tab.press("Enter");
  assert.deepEqual((await tab.siteNames()).slice(0, 3), ["middle", "early", "late"]);
  await tab.press("ArrowDown", "ArrowDown", "Enter");
  assert.equal(await tab.text(".frames .own code"), "early");
  await tab.press("Tab", "Escape");
  assert.ok(await tab.isFocused(".site button[aria-expanded=false]"));

  await tab.tabTo("#flame-metrics input");
  await tab.press("ArrowRight");
  await tab.tabTo("#flame");
  await tab.press("ArrowDown", "ArrowDown", "ArrowRight");
  assert.match(await tab.text("#tooltip"), /^early.*phases.c:19.*97\.7 KiB/);
  await tab.press("Enter");
  assert.deepEqual(await tab.flame(), { all: 660_000, main: 660_000, early: 100_000 });
  await tab.press("Escape", "/", "l", "a", "t");
  assert.equal(await tab.text("#flame .match"), "late");
}

async function momentsAndFilters(tab) {
  await tab.open("phases-two");
  assert.match(await tab.text("#totals"), /Live at snapshot two/);
  await assertSites(tab, cli("report phases.htr --at two"));
  await tab.click(".site", "middle");
  const { site } = suggested(await tab.text(".details .command"));
  assert.equal(site.live_bytes, 1_000_000);

  await tab.open("phases-only");
  assert.match(await tab.text("#notices"), /match second_phase, born after/);
  assert.match(await tab.text("#tile-peak"), /^Share of the peak/);
  const report = cli("report phases.htr --match second_phase --born-after one");
  assertFigures(await tab.figures("#totals"), report.totals);
  await tab.click(".site", "middle");
  assert.match(await tab.text(".details .command"), / --match second_phase --born-after one$/);
}

async function themes(tab) {
  await tab.open("phases");
  const background = () => getComputedStyle(document.body).backgroundColor;
  const isDark = async () => Number(/\d+/.exec(await tab.page.evaluate(background))) < 50;
  assert.equal(await isDark(), false);
  await tab.click("#theme");
  await tab.open("phases");
  assert.equal(await isDark(), true);
  await tab.click("#theme");
  assert.equal(await isDark(), false);
}

module.exports = {
  atBothWidths: [table, dragging],
  atOneWidth: [flameGraph, aging, keyboard, momentsAndFilters, themes],
};
