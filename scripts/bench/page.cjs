// Prints the best seconds that Chromium takes to open a page, to draw its flame graph of all
// allocations, and to show a range of births. Each ends when the result is on the screen.

const { execFileSync } = require("node:child_process");
const { pathToFileURL } = require("node:url");
const { chromium } = require("../../target/tools/node_modules/playwright-core");

async function measure(file, rounds) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  const browser = await chromium.launch({ executablePath });
  const best = [Infinity, Infinity, Infinity];
  for (let round = 0; round < rounds; round++) {
    const page = await browser.newPage({ viewport: { width: 1600, height: 1600 } });
    const steps = [
      () => page.goto(pathToFileURL(file).href).then(() => page.waitForSelector("#flame > *")),
      () => page.locator("[value=allocations]").click(),
      () => page.locator("#timeline").press("Shift+PageUp"),
    ];
    for (const [index, step] of steps.entries()) {
      const began = performance.now();
      await step();
      await page.evaluate(
        () => new Promise((done) => requestAnimationFrame(() => setTimeout(done))),
      );
      best[index] = Math.min(best[index], (performance.now() - began) / 1000);
    }
    await page.close();
  }
  await browser.close();
  console.log(best.join(" "));
}

measure(process.argv[2], Number(process.argv[3]));
