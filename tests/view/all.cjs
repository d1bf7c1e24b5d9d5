// Usage: all.cjs HEAPTRACE, in the folder that has the pages. Runs the checks in both browsers.
//
// Each file lists its checks. Those under `atBothWidths` run at 800 and 1,400 pixels in each browser,
// and those under `atOneWidth` in each browser at another of the two.

const { inBrowser } = require("../support/browsers.cjs");
const { Tab } = require("./tab.cjs");

const FILES = ["phases", "graphs", "processes", "baseline", "truth", "crowd", "intervals", "names"];
const RUNS = { chromium: [1400, 800], "firefox-esr": [800, 1400] };
const wanted = new RegExp(process.env.VIEW_CHECKS ?? "");

async function runAll(browser, page) {
  const tab = new Tab(page, browser);
  for (const width of RUNS[browser]) {
    await page.setViewport({ width, height: 1000 });
    for (const file of FILES) {
      const { atBothWidths = [], atOneWidth = [] } = require(`./${file}.cjs`);
      for (const check of [...atBothWidths, ...(width === RUNS[browser][0] ? atOneWidth : [])]) {
        const name = `${browser} ${width} ${check.name}`;
        if (!wanted.test(name)) continue;
        try {
          await check(tab);
          await tab.checkHealth();
        } catch (error) {
          console.error(`FAILED ${name}:`, error, tab.takeErrors());
          process.exitCode = 1;
        }
      }
    }
  }
}

async function main() {
  for (const browser in RUNS) await inBrowser(browser, (page) => runAll(browser, page));
}

main();
