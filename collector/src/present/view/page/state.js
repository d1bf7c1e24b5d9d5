// What the reader has chosen, or asks for, that more than one part of the page depends on.

import { data } from "view/data.js";

/** @typedef {{ from: number, to: number }} Range Columns of birth, without `to`. */

/** @template T */
class Choice {
  /** @type {((before: T) => void)[]} */
  #listeners = [];

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /**
   * Tells the listeners even of the same value, as the reader may have scrolled away from it.
   * @param {T} value
   */
  set(value) {
    const before = this.value;
    this.value = value;
    if (value === null && before === null) return;
    for (const listener of this.#listeners) listener(before);
  }

  /** @param {(before: T) => void} listener */
  onChange(listener) {
    this.#listeners.push(listener);
  }
}

const nothing = () => new Choice(/** @type {number | null} */ (null));

export const range = new Choice(/** @type {Range | null} */ (null));
/** The site whose details are open. */
export const openSite = nothing();
/** The site that the flame graph is narrowed to. */
export const flameSite = nothing();
/** The numbers of the sites whose holders, and whose leaks, are asked for. */
export const heldSite = nothing();
export const leakingSite = nothing();
/** The views of the graphs whose holders, and whose leaks, are shown. */
export const holderView = new Choice(data.graphs.largest);
export const leakView = new Choice(0);
