// Usage: speedscope.cjs FILE. Opens folded stacks in speedscope and prints its table of functions.

const { pathToFileURL } = require("node:url");
const { inBrowser } = require("../support/browsers.cjs");

async function printTable(page) {
  await page.goto(pathToFileURL(require.resolve("speedscope/dist/release/index.html")).href);
  await (await page.waitForSelector("input[type=file]")).uploadFile(process.argv[2]);
  await page.locator("::-p-text(Sandwich)").click();
  await page.waitForSelector("tr td");
  const cells = (rows) => rows.map((row) => [...row.cells].map((it) => it.textContent).join("\t"));
  console.log((await page.$$eval("tr:has(td)", cells)).join("\n"));
}

inBrowser("chromium", printTable, [
  "--allow-file-access-from-files",
  "--enable-unsafe-swiftshader",
]);
