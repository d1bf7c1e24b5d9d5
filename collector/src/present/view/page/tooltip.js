// The one tooltip. It is a live region, so screen readers speak what the arrow keys reach.

import { clamp } from "view/axes.js";
import { byId, fill, html } from "view/dom.js";
import { functionName } from "view/names.js";

/** @import { Child } from "view/dom.js" */

const tooltip = byId("tooltip");
const GAP = 14;

/**
 * @param {number} x In the window.
 * @param {number} y
 * @param {Child[]} children
 */
export function showTooltip(x, y, children) {
  fill(tooltip, children);
  const { width, height } = tooltip.getBoundingClientRect();
  const { clientWidth, clientHeight } = document.documentElement;
  const left = x + GAP + width > clientWidth ? x - GAP - width : x + GAP;
  const top = y + GAP + height > clientHeight ? y - GAP - height : y + GAP;
  tooltip.style.translate = `${Math.max(0, left)}px ${clamp(top, 0, clientHeight - height)}px`;
}

// It belongs to a place in the page, which scrolling takes away.
addEventListener("wheel", hideTooltip, { passive: true });

export function hideTooltip() {
  tooltip.replaceChildren();
}

/**
 * @param {Child} mark
 * @param {string} label
 * @param {Child} value
 */
export function tooltipRow(mark, label, value) {
  return html("div", { class: "row" }, mark, functionName(label), html("b", {}, value));
}
