// Which sites the table lists, and in which order.

import { data } from "view/data.js";
import { sum, weights } from "view/figures.js";
import { address, fullName, fullPlace, place, shortName, siteName } from "view/names.js";
import { matcher } from "view/search.js";
import { stacksOfSite } from "view/stacks.js";
import { range } from "view/state.js";

/** @typedef {import("view/data.js").Metric | "report" | "number" | "name" | "trend"} Key */

const TRENDS = ["growing", "steady", "transient"];
const { sites } = data;

/**
 * Figures fall, and the rest rise.
 * @param {Key} key
 * @returns {(a: number, b: number) => number}
 */
function comparison(key) {
  if (key === "report") return (a, b) => a - b;
  if (key === "number") return (a, b) => sites[a].number - sites[b].number;
  if (key === "name") {
    const { compare } = new Intl.Collator("en", { numeric: true });
    return (a, b) => compare(siteName(a), siteName(b));
  }
  if (key === "trend") {
    const kind = (/** @type {number} */ site) => TRENDS.indexOf(sites[site].trend);
    return (a, b) =>
      kind(a) - kind(b) || sites[b].growth - sites[a].growth || sites[b].size - sites[a].size;
  }
  const values = weights(range.value)[key];
  const sums = stacksOfSite.map((stacks) => sum(values, stacks));
  return (a, b) => sums[b] - sums[a];
}

/** @type {string[][] | undefined} */
let texts;

/**
 * All that a site is called anywhere, and its row as it reads.
 * @param {number} site
 */
function textsOf(site) {
  texts ??= sites.map(({ calls, note }) => [
    note,
    ...calls.flatMap((call) => {
      const shown = `${shortName(data.calls.function[call])} ${place(call)}`;
      return [
        fullName(call),
        shortName(data.calls.function[call]),
        shown,
        fullPlace(call),
        address(call),
      ];
    }),
  ]);
  return texts[site];
}

/**
 * `#12` is that site alone. `12` is also any whose name has it.
 * @param {string} typed
 * @returns {(site: number) => boolean}
 */
function filter(typed) {
  const [, hash, digits] = /^\s*(#?)(\d+)(?:\s|$)/.exec(typed) ?? [];
  const matches = matcher(typed.replace(/0x0+(?=[\da-f])/i, "0x"));
  return (site) =>
    !matches || sites[site].number === Number(digits) || (!hash && textsOf(site).some(matches));
}

/**
 * @param {string} typed
 * @param {{ key: Key, reversed: boolean }} order
 */
export function listedSites(typed, { key, reversed }) {
  const [passes, values] = [filter(typed), weights(range.value)];
  const hasBlocks = (/** @type {number} */ stack) =>
    values["live-count"][stack] > 0 ||
    values["live-bytes"][stack] > 0 ||
    values["peak-bytes"][stack] > 0;
  const listed = [...sites.keys()]
    .filter((site) => (!range.value || stacksOfSite[site].some(hasBlocks)) && passes(site))
    .sort(comparison(key));
  return reversed ? listed.reverse() : listed;
}
