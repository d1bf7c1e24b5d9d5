// A flame graph with the controls that each has: direction, library frames, zoom and search.

import { data } from "view/data.js";
import { byId, fill, inputById } from "view/dom.js";
import { Flame } from "view/flame.js";
import { FlameTree } from "view/flame-tree.js";
import { shortName } from "view/names.js";
import { matcher } from "view/search.js";

/** @import { CallTree } from "view/call-tree.js" */
/** @import { Attributes, Child } from "view/dom.js" */
/** @import { Frame } from "view/flame-tree.js" */

/**
 * What a flame graph shows of its stacks.
 * @typedef {object} Weighing
 * @property {(stack: number) => number} weightOf
 * @property {(frame: Frame) => Attributes} paint
 * @property {(stacks: number[], weight: number) => Child[]} total Of those that a search finds among
 *   others of that weight.
 * @property {(stacks: number[], weight: number) => Child[]} rows The same, for a frame's tooltip.
 */

export class FlameCard {
  #id;
  #calls;
  #weighing;
  #flame;

  /**
   * @param {string} id Of the graph's element. Those of its controls begin with it.
   * @param {CallTree} calls
   * @param {Weighing} weighing
   */
  constructor(id, calls, weighing) {
    this.#id = id;
    this.#calls = calls;
    this.#weighing = weighing;
    this.#flame = new Flame(byId(id), this.#tree(), weighing, () => this.#find());
    const hasLibraries = calls.callOf.some(
      (_, node) => node > 0 && data.functions.library[calls.functionOf(node)],
    );
    /** @type {HTMLElement} */ (this.#input("libraries").parentElement).hidden = !hasLibraries;

    this.#input("search").addEventListener("input", () => this.#find());
    this.#input("libraries").addEventListener("change", () => this.show());
    this.#input("inverted").addEventListener("change", () => {
      this.#flame.zoom();
      this.show();
    });
    byId(`${id}-reset`).addEventListener("click", () => {
      this.#flame.zoom();
      byId(id).focus({ preventScroll: true });
    });
  }

  /** @param {Weighing} weighing */
  show(weighing = this.#weighing) {
    this.#weighing = weighing;
    this.#flame.show(this.#tree(), weighing);
  }

  /** @param {string} name */
  #input(name) {
    return inputById(`${this.#id}-${name}`);
  }

  #tree() {
    const [inverted, libraries] = ["inverted", "libraries"].map((it) => this.#input(it).checked);
    return new FlameTree(this.#calls, this.#weighing.weightOf, { inverted, libraries });
  }

  /** Counts only what the graph shows: not the frames that are hidden, or outside the zoom. */
  #find() {
    const { tree, zoomed } = this.#flame;
    const [matches, found] = [matcher(this.#input("search").value), byId(`${this.#id}-found`)];
    byId(`${this.#id}-reset`).hidden = !zoomed.parent;
    const named =
      matches && data.functions.name.map((name, id) => matches(name) || matches(shortName(id)));
    const wanted = named && named.map((isNamed, id) => isNamed && !tree.hides(id));
    this.#flame.highlight(wanted);
    if (!named || !wanted) return fill(found, []);
    const inView = new Set(tree.stacks(zoomed.members));
    const through = (/** @type {boolean[]} */ ids) =>
      tree.stacksThrough(ids).filter((it) => inView.has(it));
    const stacks = through(wanted);
    const none = through(named).length > 0 ? "Only standard library frames match" : "No match";
    fill(
      found,
      stacks.length > 0 ? [...this.#weighing.total(stacks, zoomed.weight), " match"] : [none],
    );
  }
}
