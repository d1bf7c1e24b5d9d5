// Usage: speedscope.cjs FILE. Opens folded stacks in speedscope and prints its table of functions.

const { execFileSync } = require("node:child_process");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

async function main() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  const args = ["--allow-file-access-from-files", "--enable-unsafe-swiftshader"];
  const browser = await chromium.launch({ executablePath, args });
  try {
    const page = await browser.newPage({ offline: true });
    page.setDefaultTimeout(120_000);
    await page.goto(pathToFileURL(require.resolve("speedscope/dist/release/index.html")).href);
    await page.locator("input[type=file]").setInputFiles(process.argv[2]);
    await page.getByText("Sandwich").click();
    const rows = page.locator("tr", { has: page.locator("td") });
    await rows.first().waitFor();
    for (const row of await rows.all()) {
      console.log((await row.locator("td").allTextContents()).join("\t"));
    }
  } finally {
    await browser.close();
  }
}

main();
