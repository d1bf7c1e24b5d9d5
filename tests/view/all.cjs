// Usage: all.cjs HEAPTRACE BROWSER WIDTH, in the folder that has the pages.
//
// Each file lists its checks. Those under `atBothWidths` run at 800 and 1,400 pixels in each browser,
// and those under `atOneWidth` in each browser at another of the two.

const { inBrowser } = require("../support/browsers.cjs");
const { Tab } = require("./tab.cjs");

const FILES = ["phases", "graphs", "processes", "baseline", "truth", "crowd", "intervals", "names"];
const ONE_WIDTH = { chromium: 1400, "firefox-esr": 800 };
const [browser, width] = [process.argv[3], Number(process.argv[4])];
const wanted = new RegExp(process.env.VIEW_CHECKS ?? "");

const nameOf = (check) => `${browser} ${width} ${check.name}`;
const checks = FILES.flatMap((file) => {
  const { atBothWidths = [], atOneWidth = [] } = require(`./${file}.cjs`);
  return [...atBothWidths, ...(width === ONE_WIDTH[browser] ? atOneWidth : [])];
}).filter((check) => wanted.test(nameOf(check)));

async function runAll(page) {
  const tab = new Tab(page, browser);
  await page.setViewport({ width, height: 1000 });
  for (const check of checks) {
    try {
      await check(tab);
      await tab.checkHealth();
    } catch (error) {
      console.error(`FAILED ${nameOf(check)}:`, error, tab.takeErrors());
      process.exitCode = 1;
    }
  }
}

if (checks.length > 0) inBrowser(browser, runAll);
