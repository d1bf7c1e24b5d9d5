// Chooses a range of births on the timeline, by dragging or by keys. Its ends are edges of columns.

import { clamp } from "view/axes.js";
import { columns, data } from "view/data.js";
import { onKeys } from "view/dom.js";
import { range } from "view/state.js";

/** @import { TimeScale } from "view/axes.js" */
/** @import { Range } from "view/state.js" */

/**
 * @typedef {object} Chart
 * @property {HTMLElement} element
 * @property {() => TimeScale} scale
 * @property {(range: Range | null) => void} draw
 * @property {(edge: number, column: number) => void} point Tells of an edge and a column beside it.
 * @property {() => void} leave
 */

/** A snapshot draws in a pointer that is within so many pixels. */
const PULL = 6;

const snapshotEdges = data.snapshots
  .map(([, time]) => data.edges.indexOf(time))
  .filter((it) => it >= 0);

/**
 * @param {number} a
 * @param {number} b
 */
function spanning(a, b) {
  return a === b ? null : { from: Math.min(a, b), to: Math.max(a, b) };
}

/**
 * @param {TimeScale} x
 * @param {number} pixel
 */
function nearestEdge(x, pixel) {
  const distance = (/** @type {number} */ edge) => Math.abs(x.edge(edge) - pixel);
  const near = snapshotEdges.filter((edge) => distance(edge) <= PULL);
  const column = x.column(pixel);
  return (near.length > 0 ? near : [column, column + 1]).sort(
    (a, b) => distance(a) - distance(b),
  )[0];
}

/** @param {Chart} chart */
function followPointer({ element, scale, draw, point, leave }) {
  const pixel = (/** @type {PointerEvent} */ event) =>
    event.clientX - element.getBoundingClientRect().left;
  /** @type {{ pixel: number, edge: number, drawn: number } | null} */
  let pressed = null;
  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    const edge = nearestEdge(scale(), pixel(event));
    pressed = { pixel: pixel(event), edge, drawn: edge };
    element.setPointerCapture(event.pointerId);
  });
  element.addEventListener("pointermove", (event) => {
    const edge = nearestEdge(scale(), pixel(event));
    if (pressed && edge !== pressed.drawn) draw(spanning(pressed.edge, (pressed.drawn = edge)));
    point(edge, scale().column(pixel(event)));
  });
  element.addEventListener("pointerup", (event) => {
    if (!pressed) return;
    const [x, start, end] = [scale(), pressed.pixel, pixel(event)];
    // A drag that stays near one edge means the column that it lies in.
    const column = x.column((start + end) / 2);
    const chosen = spanning(pressed.edge, nearestEdge(x, end)) ?? spanning(column, column + 1);
    const isClick = Math.abs(end - start) <= 3;
    if (!isClick) pressed = null;
    range.set(isClick ? null : chosen);
  });
  element.addEventListener("lostpointercapture", () => {
    if (pressed) draw(range.value);
    pressed = null;
  });
  element.addEventListener("pointerleave", leave);
}

/** @param {Chart} chart */
function followKeys({ element, point, leave }) {
  let cursor = columns;
  /** @type {number | null} Where the selection began. */
  let anchor = null;
  const tell = () => point(cursor, Math.max(0, cursor - 1));
  /** @param {() => number} target */
  const moveTo = (target) => (/** @type {KeyboardEvent} */ event) => {
    anchor = event.shiftKey ? (anchor ?? cursor) : null;
    cursor = clamp(target(), 0, columns);
    if (anchor !== null) range.set(spanning(anchor, cursor));
    tell();
  };
  const page = Math.ceil(columns / 10);
  onKeys(element, {
    ArrowLeft: moveTo(() => cursor - 1),
    ArrowRight: moveTo(() => cursor + 1),
    PageUp: moveTo(() => cursor - page),
    PageDown: moveTo(() => cursor + page),
    Home: moveTo(() => 0),
    End: moveTo(() => columns),
    Escape: () => {
      range.set(null);
      leave();
    },
  });
  range.onChange(() => {
    if (anchor !== range.value?.from && anchor !== range.value?.to && anchor !== cursor)
      anchor = null;
  });
  element.addEventListener("focus", () => element.matches(":focus-visible") && tell());
  element.addEventListener("blur", leave);
}

/** @param {Chart} chart */
export function offerBrush(chart) {
  followPointer(chart);
  followKeys(chart);
}
