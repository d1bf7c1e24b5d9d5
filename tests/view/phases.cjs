// The pages of programs/phases.c, whose figures are known.

const assert = require("node:assert/strict");
const { figures, flame, inChromium, siteNames, siteRow } = require("./browser.cjs");

const SPIKE = 4 << 20;
const PEAK = 100_000 + 1_000_000 + SPIKE;
const SECOND_PHASE = { "live-bytes": 500_000, "live-count": 100 };

const tooltip = (page) => page.locator("#tooltip").textContent();
const frame = (page, name) => page.getByRole("treeitem", { name, exact: true });

async function totals(page) {
  assert.deepEqual(await figures(page.locator("#totals")), {
    "peak-bytes": PEAK,
    "live-bytes": 660_000,
    "live-count": 230,
    allocations: 5331,
    "allocated-bytes": PEAK + 320_000 + 60_000,
  });
  assert.match(await page.locator("#outcome").textContent(), /exited after .* no events lost/);
  assert.equal(await page.locator("#notices li").count(), 0);
}

async function table(page) {
  assert.deepEqual(await siteNames(page), ["spike", "middle", "early", "late", "churn"]);
  assert.deepEqual(await figures(siteRow(page, "middle")), {
    "peak-bytes": 1_000_000,
    ...SECOND_PHASE,
    allocations: 200,
    "allocated-bytes": 1_000_000,
  });
  const allocations = page.getByRole("button", { name: "Allocations" });
  await allocations.click();
  assert.deepEqual(await siteNames(page), ["churn", "middle", "early", "late", "spike"]);
  await allocations.click();
  assert.deepEqual(await siteNames(page), ["spike", "late", "early", "middle", "churn"]);
  await page.getByLabel("Filter sites").fill("^EAR|late");
  assert.deepEqual(await siteNames(page), ["late", "early"]);
  await page.getByLabel("Filter sites").fill("");

  await siteRow(page, "churn").click();
  const stack = await page.locator(".frames li").allTextContents();
  assert.deepEqual(stack.slice(0, 2), ["churnphases.c:27", "second_phasephases.c:37"]);
  assert.equal(await page.locator(".histogram").first().textContent(), "≤ 64 B5,000");
  await page.getByRole("button", { name: /\d standard library frames/ }).click();
  assert.equal(await page.locator(".frames code").last().textContent(), "_start");
  await page.getByRole("button", { name: "Show in the flame graph" }).click();
  assert.deepEqual(await flame(page), { all: 5000, main: 5000, second_phase: 5000, churn: 5000 });
}

async function flameGraph(page) {
  const second = 1_000_000 + SPIKE;
  const atPeak = { second_phase: second, spike: SPIKE, middle: 1_000_000, early: 100_000 };
  assert.deepEqual(await flame(page), { all: PEAK, main: PEAK, ...atPeak });
  await page.getByRole("radio", { name: "Live blocks" }).check();
  const live = { second_phase: 100, middle: 100, early: 100, late: 30 };
  assert.deepEqual(await flame(page), { all: 230, main: 230, ...live });

  // A stack with two matches counts once.
  await page.getByLabel("Search functions").fill("second|middle|late");
  assert.equal(await page.locator("#flame-found").textContent(), "130 (56.5%) match");
  assert.equal(await page.locator("#flame .match").count(), 3);
  await page.getByLabel("Search functions").fill("new[");
  assert.equal(await page.locator("#flame-found").textContent(), "No match");

  await frame(page, "late").click();
  assert.deepEqual(await flame(page), { all: 230, main: 230, late: 30 });
  const width = async (name) => (await frame(page, name).boundingBox()).width;
  assert.equal(await width("late"), await width("all"));
  await page.getByLabel("Innermost first").check();
  const innermost = await page.locator("[aria-level='2']").allTextContents();
  assert.deepEqual(innermost.toSorted(), ["early", "late", "middle"]);
  await page.getByLabel("Standard library frames").check();
  assert.ok(Object.keys(await flame(page)).some((name) => name.startsWith("__libc_start_main")));
}

/** Where the timeline marks a snapshot. */
async function place(page, name) {
  const marker = page.locator(".marker", { hasText: name }).locator("circle");
  const { x, y, width } = await marker.boundingBox();
  return [x + width / 2, y + 100];
}

async function dragging(page) {
  const [one, two] = [await place(page, "one"), await place(page, "two")];
  await page.mouse.move(...two);
  assert.match(await tooltip(page), /1\.0 MiB.*middle977 KiB.*early97\.7 KiB.*resident\d/);
  await page.mouse.down();
  await page.mouse.move(...one, { steps: 3 });
  await page.mouse.up();
  const born = { ...SECOND_PHASE, "peak-bytes": 1_000_000 + SPIKE };
  assert.deepEqual(await figures(page.locator("#range")), born);
  assert.deepEqual(await siteNames(page), ["middle", "spike"]);
  const all = 500_000;
  assert.deepEqual(await flame(page), { all, main: all, second_phase: all, middle: all });
  await page.getByRole("radio", { name: "At peak" }).check();
  assert.equal((await flame(page)).all, 1_000_000 + SPIKE);
  await page.getByRole("button", { name: "Clear range" }).click();
  assert.equal((await siteNames(page)).length, 5);
}

/** Points at every square of the aging picture that has blocks, and sums what it tells. */
async function aging(page) {
  const sums = {};
  for (const square of await page.locator(".squares path").all()) {
    const { x, y, width, height } = await square.boundingBox();
    await page.mouse.move(x + width / 2, y + height / 2);
    const [, born, freed] = /Born between (.*),(?:freed between (.*?s)[a-z]|never)/.exec(
      await tooltip(page),
    );
    const fate = !freed ? "never" : freed === born ? "at once" : "later";
    for (const row of await page.locator("#tooltip .row").allTextContents()) {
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

async function keyboard(page) {
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const tabTo = async (selector) => {
    const focused = () => page.evaluate((it) => document.activeElement.matches(it), selector);
    for (let presses = 0; !(await focused()); presses++) {
      assert.ok(presses < 40, `Tab does not reach ${selector}`);
      await press("Tab");
    }
  };
  await tabTo("#timeline");
  await press("Home", "Shift+End");
  assert.equal((await figures(page.locator("#range")))["live-bytes"], 660_000);
  await press("Escape");
  assert.equal(await page.locator("#range").textContent(), "");
  await press("Home");
  for (let presses = 0; !(await tooltip(page)).includes("early"); presses++) {
    assert.ok(presses < 300);
    await press("ArrowRight");
  }
  await press("ArrowRight", "ArrowRight", "Shift+Home");
  assert.deepEqual(await siteNames(page), ["early"]);
  await press("Escape");

  await tabTo("#aging");
  await press("ArrowUp");
  assert.match(await tooltip(page), /never freed/);

  await tabTo("#sort-live-bytes");
  await press("Enter");
  assert.deepEqual((await siteNames(page)).slice(0, 3), ["middle", "early", "late"]);
  await press("ArrowDown", "ArrowDown", "Enter");
  assert.equal(await page.locator(".frames .own code").textContent(), "early");

  await tabTo("[name=metric]");
  await press("ArrowRight");
  await tabTo("#flame");
  await press("ArrowDown", "ArrowDown", "ArrowRight");
  assert.match(await tooltip(page), /^early.*phases.c:19.*97\.7 KiB/);
  await press("Enter");
  assert.deepEqual(await flame(page), { all: 660_000, main: 660_000, early: 100_000 });
  await press("Escape", "/", "l", "a", "t");
  assert.equal(await page.locator("#flame .match").textContent(), "late");
}

async function themes(page) {
  const brightness = async () => {
    const colour = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    return Number(/\d+/.exec(colour));
  };
  assert.ok((await brightness()) > 200);
  await page.emulateMedia({ colorScheme: "dark" });
  await page.getByRole("button", { name: "Dark", pressed: true }).waitFor();
  assert.ok((await brightness()) < 50);
  await page.getByRole("button", { name: "Dark" }).click();
  assert.ok((await brightness()) > 200);
}

inChromium(async (open) => {
  for (const check of [totals, table, flameGraph, dragging, aging, keyboard, themes]) {
    await check(await open("end.html"));
  }

  let page = await open("two.html");
  assert.match(await page.locator("#totals").textContent(), /Live at snapshot two/);
  assert.equal((await figures(page.locator("#totals")))["live-bytes"], 1_100_000);
  assert.equal((await flame(page)).middle, 1_000_000);

  page = await open("only.html");
  assert.match(await page.locator("#notices").textContent(), /match second_phase, born after/);
  assert.deepEqual(await siteNames(page), ["spike", "middle", "churn"]);
  assert.equal((await figures(page.locator("#totals")))["live-bytes"], 500_000);
});
