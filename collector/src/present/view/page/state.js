// What the reader has chosen that more than one part of the page depends on.

/** @typedef {{ from: number, to: number }} Range Columns of birth, without `to`. */

/** @template T */
class Choice {
  /** @type {((before: T) => void)[]} */
  #listeners = [];

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {T} value */
  set(value) {
    const before = this.value;
    this.value = value;
    if (value !== before) for (const listener of this.#listeners) listener(before);
  }

  /** @param {(before: T) => void} listener */
  onChange(listener) {
    this.#listeners.push(listener);
  }
}

export const range = new Choice(/** @type {Range | null} */ (null));
/** The site whose details are open. */
export const openSite = new Choice(/** @type {number | null} */ (null));
/** The site that the flame graph is narrowed to. */
export const flameSite = new Choice(/** @type {number | null} */ (null));
