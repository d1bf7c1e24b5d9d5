// Figures as elements: rounded, with the exact value on hover, and marked if they are estimates.

import { data } from "view/data.js";
import { html } from "view/dom.js";
import * as format from "view/format.js";

/** @typedef {"bytes" | "count"} Unit */

/** Marks a figure as an estimate. It is empty unless the trace is sampled. */
export const TILDE = data.sampling ? "~" : "";

/**
 * @param {number} value
 * @param {Unit} unit
 * @param {boolean} isEstimate
 */
export function rounded(value, unit, isEstimate) {
  if (unit === "bytes") return format.bytes(value);
  return isEstimate ? format.roughCount(value) : format.count(value);
}

/**
 * @param {string} name What the figure is, for a program that reads the page.
 * @param {number} value
 * @param {Unit} unit
 * @param {boolean} isEstimate
 */
export function number(name, value, unit, isEstimate = data.sampling !== null) {
  const title = `${isEstimate ? "About " : ""}${format.exact(value)}${unit === "bytes" ? " bytes" : ""}`;
  const attributes = { value, title, "data-metric": name, class: value ? undefined : "muted" };
  return html("data", attributes, (isEstimate ? "~" : "") + rounded(value, unit, isEstimate));
}

/**
 * A difference, in the colour of its direction unless it may be chance.
 * @param {string} name
 * @param {number} value
 * @param {Unit} unit
 * @param {{ margin?: number, isSignificant?: boolean, isEstimate?: boolean }} error
 */
export function difference(name, value, unit, error = {}) {
  const { margin = 0, isSignificant = true, isEstimate = margin > 0 } = error;
  const element = number(name, Math.abs(value), unit, isEstimate);
  element.value = String(value);
  if (value !== 0) element.prepend(value > 0 ? "+" : "−");
  if (value !== 0 && isSignificant) element.className = value > 0 ? "bad" : "good";
  if (margin > 0) element.append(" ", html("small", {}, `±${rounded(margin, unit, true)}`));
  return element;
}

/**
 * `1.0 KiB in 3 blocks`
 * @param {import("view/graph-data.js").Amount} amount
 */
export function amountText([bytes, blocks]) {
  const count = rounded(blocks, "count", data.sampling !== null);
  return `${TILDE}${format.bytes(bytes)} in ${TILDE}${count} block${blocks === 1 ? "" : "s"}`;
}

/**
 * A bar for a share of a whole, or for a stretch of it.
 * @param {number} part
 * @param {number} whole
 * @param {number} start
 */
export function bar(part, whole, start = 0) {
  const [left, width] = [start, part].map((it) => Math.min(100, (100 * it) / (whole || 1)));
  const filled = part > 0 && html("i", { style: `margin-left:${left}%;width:${width}%` });
  return html("span", { class: "bar", "aria-hidden": true }, filled);
}
