// Live bytes stacked by site, under the lines of other sizes.

import { byteTicks, edgeName, TimeScale } from "view/axes.js";
import { offerBrush } from "view/brush.js";
import { edgePoints, outlinePoints, total } from "view/curves.js";
import { data } from "view/data.js";
import { button, byId, fill, html, onWidthChange, svg } from "view/dom.js";
import * as format from "view/format.js";
import { drawLines, hasLimitLine, highestLine, lineKeys, lineRows } from "view/lines.js";
import { markers } from "view/markers.js";
import { colour, functionName, OTHER, seriesName, swatch } from "view/names.js";
import { TILDE } from "view/numbers.js";
import { openSite, range } from "view/state.js";
import { hideTooltip, showTooltip, tooltipRow } from "view/tooltip.js";

/** @import { Point } from "view/curves.js" */
/** @import { Range } from "view/state.js" */

const PLOT = 216;
const AXIS_HEIGHT = 22;
const AXIS_WIDTH = 58;

const chart = byId("timeline");
const cursorLine = svg("path", { class: "cursor" });
const whole = outlinePoints(null);
const highest = Math.max(...whole.map(total));
/** Lines that dwarf the heap would flatten it, so they get an axis of their own. */
const twoAxes = highestLine > (hasLimitLine ? 10 : 3) * highest;
/** On an axis of its own, the heap must not seem to reach the limit. */
const heapRoom = hasLimitLine ? 2 * highest : highest;
const heapTicks = byteTicks(twoAxes ? heapRoom : Math.max(highest, highestLine));
const lineTicks = twoAxes ? byteTicks(highestLine) : heapTicks;
/** From the bottom up. Growing sites lie on top, where they do not tilt the others. */
const layers = [OTHER, ...data.series.map((_, series) => series).reverse()];

let x = new TimeScale(0, 1);
let top = 0;
let atEdges = edgePoints(null);

/**
 * @param {number} bytes
 * @param {number[]} ticks
 */
function y(bytes, ticks = heapTicks) {
  return Number((top + PLOT - (PLOT * bytes) / ticks[4]).toFixed(1));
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
    ...(twoAxes ? labels(lineTicks, x.far + 8, "start") : []),
    ...x.labels(top + PLOT + 17, 80),
  ];
}

/** Its name lies beside it, where it can't meet those of the snapshots. */
function peakMarker() {
  const peak = whole.findLast((point) => point.time === data.peakTime);
  if (!peak) return null;
  const [cx, cy] = [x.at(peak.time), y(total(peak))];
  const side = cx > x.far - 50 ? { x: cx - 7, "text-anchor": "end" } : { x: cx + 7 };
  const name = svg("text", { ...side, y: Math.max(top + 12, cy - 5) }, "peak");
  return svg("g", { class: "marker" }, svg("circle", { cx, cy, r: 3 }), name);
}

/** @param {Range | null} chosen */
function draw(chosen) {
  const width = chart.clientWidth;
  x = new TimeScale(AXIS_WIDTH, width - (twoAxes ? AXIS_WIDTH : 16));
  const moments = markers(x, PLOT);
  top = moments.top;
  atEdges = edgePoints(chosen);
  const band = chosen && { x: x.edge(chosen.from), width: x.edge(chosen.to) - x.edge(chosen.from) };
  const picture = svg(
    "svg",
    { width, height: top + PLOT + AXIS_HEIGHT, "aria-hidden": true },
    ...axes(),
    svg("g", { class: chosen ? "areas faded" : "areas" }, ...areas(whole)),
    band && svg("rect", { class: "band", y: top, height: PLOT, ...band }),
    chosen && svg("g", { class: "areas" }, ...areas(outlinePoints(chosen))),
    ...drawLines(x, (bytes) => y(bytes, lineTicks)),
    ...moments.marks,
    peakMarker(),
    cursorLine,
  );
  fill(chart, [picture]);
  fill(byId("snapshot-key"), moments.key);
}

/**
 * Tells what is live at an edge, and how high a column beside it went.
 * @param {number} edge
 * @param {number} column
 */
function point(edge, column) {
  cursorLine.setAttribute("d", `M${x.edge(edge)},${top}v${PLOT}`);
  const size = (/** @type {number} */ bytes) => TILDE + format.bytes(bytes);
  const rows = (/** @type {string} */ title, /** @type {Point} */ live) => [
    tooltipRow(null, title, size(total(live))),
    ...layers
      .filter((series) => live.bytes[series] > 0)
      .reverse()
      .map((series) => tooltipRow(swatch(series), seriesName(series), size(live.bytes[series]))),
  ];
  const [start, end] = [data.edges[column], data.edges[column + 1]];
  const spike = !range.value && whole.find(({ time }) => start < time && time < end);
  const box = chart.getBoundingClientRect();
  showTooltip(box.left + x.edge(edge), box.top + top, [
    ...rows(`Live at ${edgeName(edge)}`, atEdges[edge]),
    ...lineRows(column),
    ...(spike
      ? [html("hr"), ...rows(`Briefly, near ${format.time(spike.time, end - start)}`, spike)]
      : []),
  ]);
}

function leave() {
  cursorLine.removeAttribute("d");
  hideTooltip();
}

function showLegend() {
  const name = (/** @type {number} */ series) => functionName(seriesName(series));
  const hasOthers = whole.some((point) => point.bytes[OTHER] > 0);
  fill(byId("legend"), [
    ...data.series.map((site, series) =>
      button({}, () => openSite.set(site), swatch(series), name(series)),
    ),
    (hasOthers || data.sites.length > OTHER) && html("span", {}, swatch(OTHER), name(OTHER)),
    ...lineKeys(twoAxes),
  ]);
}

export function showTimeline() {
  byId("charts").hidden = false;
  const redraw = () => draw(range.value);
  redraw();
  showLegend();
  offerBrush({ element: chart, scale: () => x, draw, point, leave });
  range.onChange(redraw);
  onWidthChange(chart, redraw);
}
