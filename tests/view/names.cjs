// A program whose function, file and arguments are named like markup.

const assert = require("node:assert/strict");
const { flame, inChromium, siteNames } = require("./browser.cjs");

const NAME = "</script><script>window.hacked=1</script><!--";

inChromium(async (open) => {
  const page = await open("page.html");
  assert.deepEqual(await siteNames(page), [NAME]);
  assert.equal((await flame(page))[NAME], 5000);
  assert.equal(await page.title(), "<img src=x onerror=hacked=1> · heaptrace");
  assert.ok((await page.locator("h1").textContent()).endsWith(`'</title><b>' '${NAME}'`));
  assert.match(await page.locator("#notices").textContent(), /no debug info for <img src=x/);

  await page.locator("#legend button").click();
  assert.equal(await page.locator(".frames .own code").textContent(), NAME);
  assert.equal(await page.locator(".holder").textContent(), "<img/src=x>");
  await page.getByRole("button", { name: "Show in the flame graph" }).click();
  await page.getByRole("treeitem", { name: NAME }).hover();
  assert.equal(await page.locator("#tooltip code").textContent(), NAME);

  assert.equal(await page.evaluate(() => window.hacked), undefined);
  assert.equal(await page.locator("body script, body img").count(), 0);
});
