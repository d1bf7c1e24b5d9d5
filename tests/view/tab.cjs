// Works a page as a reader would, and reads what it shows.

const assert = require("node:assert/strict");
const { pathToFileURL } = require("node:url");

class Tab {
  #errors = [];

  constructor(page, browser) {
    [this.page, this.browser] = [page, browser];
    page.on("pageerror", (error) => this.#errors.push(error.message));
    page.on("console", (it) => it.type() === "error" && this.#errors.push(it.text()));
  }

  takeErrors() {
    return this.#errors.splice(0);
  }

  /** Each address differs from the last, so that the page always starts afresh. */
  async open(name, hash = "") {
    this.opened = (this.opened ?? 0) + 1;
    await this.page.goto(`${pathToFileURL(`${name}.html`).href}?${this.opened}${hash}`);
    await this.#loaded();
  }

  async #loaded() {
    const isLoaded = () => Boolean(document.querySelector("#sections button")) && !window.isLeft;
    const unlessGone = (error) => {
      if (this.page.isClosed() || !this.page.browser().connected) throw error;
      return false;
    };
    while (!(await this.page.evaluate(isLoaded).catch(unlessGone))) {
      assert.deepEqual(this.#errors, []);
      await new Promise((done) => setTimeout(done, 50));
    }
  }

  /** Waits for the other part of the file that `action` leads to. */
  async follow(action) {
    await this.page.evaluate(() => (window.isLeft = true));
    await action();
    await this.#loaded();
  }

  /** No error, no request, no figure that is none, and nothing that is wider than its place. */
  async checkHealth() {
    const found = await this.page.evaluate(() => {
      const isCut = (it) => it.scrollWidth > it.clientWidth + 1;
      const boxes = document.querySelectorAll("html, .card, td.figure, #range");
      return [
        ...performance
          .getEntriesByType("resource")
          .map((it) => it.name)
          .filter((it) => !it.startsWith("data:")),
        ...(/.{0,40}(NaN|undefined|Infinity|\[object).{0,40}/.exec(document.body.outerHTML) ?? []),
        ...[...boxes].filter(isCut).map((it) => `too wide: ${it.outerHTML.slice(0, 200)}`),
      ];
    });
    assert.deepEqual([...this.takeErrors(), ...found], []);
  }

  /** The middle of the first element that has `text`, which is scrolled clear of the bars. */
  async #middle(selector, text) {
    const find = (selector, text) => {
      const all = [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility());
      const element = all.find((it) => it.textContent.includes(text));
      element?.scrollIntoView({ block: "center" });
      const box = element?.getBoundingClientRect();
      return box && [box.x + box.width / 2, box.y + box.height / 2].map(Math.round);
    };
    const middle = await this.page.evaluate(find, selector, text);
    assert.ok(middle, `there is no ${selector} with "${text}"`);
    return middle;
  }

  async click(selector, text = "") {
    await this.page.mouse.click(...(await this.#middle(selector, text)));
  }

  async hover(selector, text = "") {
    await this.page.mouse.move(...(await this.#middle(selector, text)));
  }

  /** Replaces the text of a search box. */
  fill(selector, text) {
    const enter = (input, text) => {
      input.value = text;
      input.dispatchEvent(new Event("input"));
    };
    return this.page.$eval(selector, enter, text);
  }

  /** Picks the option of a menu that has `text`. */
  async choose(selector, text) {
    const find = (menu, text) => [...menu.options].find((it) => it.text.includes(text)).value;
    await this.page.select(selector, await this.page.$eval(selector, find, text));
  }

  /** A key may follow `Shift+`. */
  async press(...keys) {
    for (const key of keys) {
      if (key.startsWith("Shift+")) await this.page.keyboard.down("Shift");
      await this.page.keyboard.press(key.replace("Shift+", ""));
      if (key.startsWith("Shift+")) await this.page.keyboard.up("Shift");
    }
  }

  isFocused(selector) {
    return this.page.evaluate((it) => document.activeElement.matches(it), selector);
  }

  async tabTo(selector) {
    for (let presses = 0; !(await this.isFocused(selector)); presses++) {
      assert.ok(presses < 80, `Tab does not reach ${selector}`);
      await this.press("Tab");
    }
  }

  /** The texts of the elements that are on show. */
  texts(selector) {
    const read = (all) => all.filter((it) => it.checkVisibility()).map((it) => it.textContent);
    return this.page.$$eval(selector, read);
  }

  async text(selector) {
    return (await this.texts(selector)).join("\n");
  }

  boxes(selector) {
    return this.page.$$eval(selector, (all) =>
      all.map((it) => it.getBoundingClientRect().toJSON()),
    );
  }

  /**
   * For each element: its text, those of its cells, the site that it names first, its depth in a tree,
   * and its exact figures and their intervals by name.
   */
  rows(selector) {
    const read = (row) => {
      const all = [...row.querySelectorAll("data[data-metric]")];
      const byName = (value) => Object.fromEntries(all.map((it) => [it.dataset.metric, value(it)]));
      const ends = (it) => /: (.*) to (.*)/.exec(it.lastChild.title?.replaceAll(",", ""))?.slice(1);
      return {
        text: row.textContent,
        cells: [...(row.cells ?? [])].map((it) => it.textContent),
        site: Number(row.querySelector("[data-site]")?.dataset.site ?? 0),
        depth: Number(row.dataset.depth ?? 0),
        figures: byName((it) => Number(it.value)),
        intervals: byName((it) => (ends(it) ?? [it.value, it.value]).map(Number)),
      };
    };
    return this.page.evaluate(
      `[...document.querySelectorAll(${JSON.stringify(selector)})].map(${read})`,
    );
  }

  /** The first row that has `text`. */
  async row(selector, text = "") {
    const row = (await this.rows(selector)).find((it) => it.text.includes(text));
    assert.ok(row, `there is no ${selector} with "${text}"`);
    return row;
  }

  async figures(selector, text) {
    return (await this.row(selector, text)).figures;
  }

  siteNames() {
    return this.texts(".site code");
  }

  /** A figure of each frame that a flame graph draws, by name. */
  flame(id = "flame", key = "weight") {
    const read = (all, key) =>
      Object.fromEntries(all.map((it) => [it.ariaLabel, +it.dataset[key]]));
    return this.page.$$eval(`#${id} [role=treeitem]`, read, key);
  }
}

module.exports = { Tab };
