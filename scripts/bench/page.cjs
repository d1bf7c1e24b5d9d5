// Usage: page.cjs BROWSER FILE ROUNDS. Prints as JSON the best seconds that the browser takes to open
// a page, to show a range that is dragged over the timeline, to draw the flame graph of all
// allocations, and to narrow the page to one process. Each ends when the result is on the screen.

const { pathToFileURL } = require("node:url");
const { inBrowser } = require("../../tests/support/browsers.cjs");

const [browser, file, rounds] = process.argv.slice(2);

async function timed(page, action) {
  const began = performance.now();
  await action();
  await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
  return (performance.now() - began) / 1000;
}

async function round(page) {
  await page.goto("about:blank");
  const opening = await timed(page, async () => {
    await page.goto(pathToFileURL(file).href);
    await page.waitForSelector("#sections button");
  });
  const { x, y, width } = await (await page.$("#timeline")).boundingBox();
  await page.mouse.move(Math.round(x + width / 4), Math.round(y + 100));
  await page.mouse.down();
  await timed(page, () => page.mouse.move(Math.round(x + (3 * width) / 4), Math.round(y + 100)));
  const brush = await timed(page, () => page.mouse.up());
  const click = (selector) => page.$eval(selector, (it) => it.click());
  await click("#clear-range");
  const metric = await timed(page, () => click("#flame-metrics [value=allocations]"));
  const narrow = async () => {
    await Promise.all([page.waitForNavigation(), click("#processes a")]);
    await page.waitForSelector("#scope.narrowed");
  };
  return [opening, brush, metric, (await page.$("#processes a")) ? await timed(page, narrow) : NaN];
}

inBrowser(browser, async (page) => {
  await page.setViewport({ width: 1400, height: 1000 });
  const all = [];
  while (all.length < Number(rounds)) all.push(await round(page));
  console.log(JSON.stringify(all[0].map((_, at) => Math.min(...all.map((times) => times[at])))));
});
