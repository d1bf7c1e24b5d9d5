// Opens pages in Chromium, offline, and reads what they show.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

/** Runs `checks` with a function that opens a file. Any error or request in a page fails. */
async function inChromium(checks) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  const browser = await chromium.launch({ executablePath });
  try {
    const page = await browser.newPage({ offline: true, viewport: { width: 1280, height: 1400 } });
    page.setDefaultTimeout(120_000);
    const problems = [];
    page.on("pageerror", (error) => problems.push(error.stack));
    page.on("console", (message) => problems.push(message.text()));
    page.on("request", (request) => {
      const inside = request.isNavigationRequest() || request.url().startsWith("data:");
      if (!inside) problems.push(request.url());
    });
    await checks(async (file) => {
      await page.goto(pathToFileURL(file).href);
      const broken = () => assert.deepEqual(problems, []);
      broken();
      await page.waitForSelector("#flame > *").finally(broken);
      return page;
    });
    assert.deepEqual(problems, []);
  } finally {
    await browser.close();
  }
}

/** The exact figures inside an element, by metric. */
function figures(locator) {
  return locator
    .locator("data[data-metric]")
    .evaluateAll((all) => Object.fromEntries(all.map((it) => [it.dataset.metric, +it.value])));
}

/** The ends of each figure's interval inside an element, by metric. An exact one is both ends. */
async function intervals(locator) {
  const shown = await locator
    .locator("data[data-metric]")
    .evaluateAll((all) => all.map((it) => [it.dataset.metric, it.value, it.lastChild.title]));
  const ends = (value, title) =>
    title ? /: (.*) to (.*)/.exec(title.replaceAll(",", "")).slice(1) : [value, value];
  return Object.fromEntries(
    shown.map(([metric, value, title]) => [metric, ends(value, title).map(Number)]),
  );
}

/** The names in the table of sites, in order. */
function siteNames(page) {
  return page.locator(".site code").allTextContents();
}

function siteRow(page, name) {
  return page.locator(".site", { has: page.getByText(name, { exact: true }) });
}

/** The weight of each frame that is drawn, by name. */
function flame(page) {
  return page
    .getByRole("treeitem")
    .evaluateAll((all) => Object.fromEntries(all.map((it) => [it.ariaLabel, +it.dataset.weight])));
}

module.exports = { figures, flame, inChromium, intervals, siteNames, siteRow };
