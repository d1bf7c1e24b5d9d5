// Live bytes stacked by site, with the resident size. A drag chooses a range of births.

import { byteTicks, clamp, TimeScale } from "view/axes.js";
import { edgePoints, pointsWithPeak, total } from "view/curves.js";
import { columns, data } from "view/data.js";
import { button, byId, fill, html, onKeys, onWidthChange, svg } from "view/dom.js";
import { TILDE } from "view/figures.js";
import * as format from "view/format.js";
import { colour, OTHER, seriesName, swatch } from "view/names.js";
import { openSite, range } from "view/state.js";
import { hideTooltip, showTooltip, tooltipRow } from "view/tooltip.js";

/** @import { Point } from "view/curves.js" */
/** @import { Range } from "view/state.js" */

const TOP = 20;
const BOTTOM = 236;
const HEIGHT = 258;
const AXIS_WIDTH = 58;

const chart = byId("timeline");
const cursorLine = svg("line", { class: "cursor", y1: TOP, y2: BOTTOM, visibility: "hidden" });
const whole = pointsWithPeak(null);
const highest = Math.max(...whole.map(total));
const highestResident = Math.max(...data.resident);
/** A resident size that dwarfs the heap would flatten it, so it gets an axis of its own. */
const twoAxes = highestResident > 3 * highest;
const heapTicks = byteTicks(twoAxes ? highest : Math.max(highest, highestResident));
const residentTicks = twoAxes ? byteTicks(highestResident) : heapTicks;
/** From the bottom up. Growing sites lie on top, where they do not tilt the others. */
const layers = [OTHER, ...data.series.map((_, series) => series).reverse()];

let x = new TimeScale(0, 1);
let atEdges = edgePoints(null);
let cursor = columns - 1;
/** The column where the drag, or the selection by keys, began. */
let anchor = /** @type {number | null} */ (null);

/**
 * @param {number} bytes
 * @param {number[]} ticks
 */
function y(bytes, ticks = heapTicks) {
  return Number((BOTTOM - ((BOTTOM - TOP) * bytes) / ticks[4]).toFixed(1));
}

/** @param {Point[]} points */
function areas(points) {
  const sums = points.map(() => 0);
  const outline = () => points.map((point, at) => `${x.at(point.time)},${y(sums[at])}`);
  return layers.map((series) => {
    const below = outline().reverse();
    points.forEach((point, at) => (sums[at] += point.bytes[series]));
    return svg("polygon", { class: colour(series), points: [...outline(), ...below].join(" ") });
  });
}

function axes() {
  const labels = (/** @type {number[]} */ ticks, /** @type {number} */ x, anchor = "end") =>
    ticks.map((tick) =>
      svg("text", { x, y: y(tick, ticks) + 4, "text-anchor": anchor }, format.roundBytes(tick)),
    );
  return [
    ...heapTicks.map((tick) => svg("path", { class: "grid", d: `M${x.near},${y(tick)}H${x.far}` })),
    ...labels(heapTicks, x.near - 8),
    ...(twoAxes ? labels(residentTicks, x.far + 8, "start") : []),
    ...x.labels(BOTTOM + 17, 80),
  ];
}

function residentLine() {
  const points = data.resident.flatMap((bytes, column) =>
    bytes > 0 ? [`${x.edge(column + 1)},${y(bytes, residentTicks)}`] : [],
  );
  return svg("polyline", { class: "resident", points: points.join(" ") });
}

/**
 * @param {number} time
 * @param {string} label
 * @param {number} height
 */
function marker(time, label, height) {
  const at = x.at(time);
  const anchor = at > x.far - 50 ? "end" : at < x.near + 50 ? "start" : "middle";
  return svg(
    "g",
    { class: "marker" },
    svg("path", { d: `M${at},${BOTTOM}V${height}` }),
    svg("circle", { cx: at, cy: height, r: 3 }),
    svg("text", { x: at, y: height - 8, "text-anchor": anchor }, label),
  );
}

/** The chosen moment and the snapshots. Of names that would overlap, the first is kept. */
function moments() {
  const { moment, peakTime } = data;
  const all = data.snapshots.toReversed();
  if (moment.chosen && moment.time !== peakTime) {
    all.unshift([moment.name.replace(/^at (snapshot )?/, ""), moment.time]);
  }
  /** @type {number[]} */
  const taken = [];
  return all.map(([name, time]) => {
    const crowded = taken.some((other) => Math.abs(other - x.at(time)) < 110);
    if (!crowded) taken.push(x.at(time));
    return marker(time, crowded ? "" : name.replace(/^(.{15}).{2,}/u, "$1…"), TOP);
  });
}

/** @param {Range | null} chosen */
function draw(chosen) {
  const width = chart.clientWidth;
  x = new TimeScale(AXIS_WIDTH, width - (twoAxes ? AXIS_WIDTH : 16));
  atEdges = edgePoints(chosen);
  const peak = whole.findLast((point) => point.time === data.peakTime);
  const band = chosen && { x: x.edge(chosen.from), width: x.edge(chosen.to) - x.edge(chosen.from) };
  const picture = svg(
    "svg",
    { width, height: HEIGHT, "aria-hidden": true },
    ...axes(),
    svg("g", { class: chosen ? "areas faded" : "areas" }, ...areas(whole)),
    band && svg("rect", { class: "band", y: TOP, height: BOTTOM - TOP, ...band }),
    chosen && svg("g", { class: "areas" }, ...areas(pointsWithPeak(chosen))),
    residentLine(),
    peak && marker(peak.time, "peak", y(total(peak))),
    ...moments(),
    cursorLine,
  );
  fill(chart, [picture]);
}

/**
 * Moves the cursor to the end of a column, and tells what is live there.
 * @param {number} column
 */
function moveCursor(column) {
  cursor = clamp(column, 0, columns - 1);
  const at = x.edge(cursor + 1);
  cursorLine.setAttribute("transform", `translate(${at})`);
  cursorLine.setAttribute("visibility", "visible");
  const live = atEdges[cursor + 1];
  const size = (/** @type {number} */ bytes) => TILDE + format.bytes(bytes);
  const resident = data.resident[cursor];
  const { left, top } = chart.getBoundingClientRect();
  showTooltip(left + at, top + TOP, [
    tooltipRow(null, `Live at ${format.time(live.time)}`, size(total(live))),
    ...layers
      .filter((series) => live.bytes[series] > 0)
      .reverse()
      .map((series) => tooltipRow(swatch(series), seriesName(series), size(live.bytes[series]))),
    resident > 0 && tooltipRow(html("i", { class: "dashes" }), "resident", format.bytes(resident)),
  ]);
}

function leave() {
  cursorLine.setAttribute("visibility", "hidden");
  hideTooltip();
}

/**
 * @param {number} a
 * @param {number} b
 */
function spanning(a, b) {
  return { from: Math.min(a, b), to: Math.max(a, b) + 1 };
}

function followPointer() {
  const columnAt = (/** @type {PointerEvent} */ event) =>
    x.column(event.clientX - chart.getBoundingClientRect().left);
  /** @type {{ column: number, x: number } | null} */
  let pressed = null;
  chart.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    pressed = { column: columnAt(event), x: event.clientX };
    anchor = null;
    chart.setPointerCapture(event.pointerId);
  });
  chart.addEventListener("pointermove", (event) => {
    if (pressed && columnAt(event) !== cursor) draw(spanning(pressed.column, columnAt(event)));
    moveCursor(columnAt(event));
  });
  chart.addEventListener("pointerup", (event) => {
    if (!pressed) return;
    const dragged = Math.abs(event.clientX - pressed.x) > 3;
    range.set(dragged ? spanning(pressed.column, columnAt(event)) : null);
  });
  chart.addEventListener("lostpointercapture", () => {
    pressed = null;
    draw(range.value);
  });
  chart.addEventListener("pointerleave", leave);
}

function followKeys() {
  /** @param {() => number} target */
  const moveTo = (target) => (/** @type {KeyboardEvent} */ event) => {
    const column = clamp(target(), 0, columns - 1);
    anchor = event.shiftKey ? (anchor ?? cursor) : null;
    if (anchor !== null) range.set(spanning(anchor, column));
    moveCursor(column);
  };
  const page = Math.ceil(columns / 10);
  onKeys(chart, {
    ArrowLeft: moveTo(() => cursor - 1),
    ArrowRight: moveTo(() => cursor + 1),
    PageUp: moveTo(() => cursor - page),
    PageDown: moveTo(() => cursor + page),
    Home: moveTo(() => 0),
    End: moveTo(() => columns - 1),
    Escape: () => {
      anchor = null;
      range.set(null);
      leave();
    },
  });
  chart.addEventListener("blur", leave);
}

function showLegend() {
  const name = (/** @type {number} */ series) => html("span", {}, seriesName(series));
  const resident = twoAxes ? "resident (right axis)" : "resident";
  fill(byId("legend"), [
    ...data.series.map((site, series) =>
      button({}, () => openSite.set(site), swatch(series), name(series)),
    ),
    data.sites.length > OTHER && html("span", {}, swatch(OTHER), name(OTHER)),
    highestResident > 0 && html("span", {}, html("i", { class: "dashes" }), resident),
  ]);
}

export function showTimeline() {
  const redraw = () => draw(range.value);
  redraw();
  showLegend();
  followPointer();
  followKeys();
  range.onChange(redraw);
  onWidthChange(chart, redraw);
}
