// The aging picture: time of birth across, time of death upwards, and never freed along the top.

import { clamp, edgeTime, END, START, TimeScale } from "view/axes.js";
import { columns, data } from "view/data.js";
import { byId, fill, html, onKeys, onWidthChange, svg } from "view/dom.js";
import * as format from "view/format.js";
import { colour, seriesName, swatch } from "view/names.js";
import { amountText } from "view/numbers.js";
import { range } from "view/state.js";
import { hideTooltip, showTooltip, tooltipRow } from "view/tooltip.js";

/** @typedef {{ series: number, bytes: number, count: number }} Share */

const NEVER_TOP = 8;
const NEVER_BOTTOM = 24;
const TOP = 32;
const BOTTOM = 236;
const HEIGHT = 274;
const SHADES = 6;
const MOST_SQUARES = 56;

/** The first column of each square along a side, and then the number of columns. */
const firstColumns = mergeColumns();
const SIDE = firstColumns.length - 1;
const squareOf = data.edges.map((_, column) => firstColumns.findLastIndex((it) => it <= column));
/** The row of blocks that were never freed. */
const NEVER = SIDE;

const chart = byId("aging");
const outline = svg("path", { class: "cursor" });
const band = svg("path", { class: "band" });
const y = new TimeScale(BOTTOM, TOP);
let x = new TimeScale(0, 1);
let cursor = { born: 0, died: NEVER };

/** By `born + SIDE * died`, each with its largest share first. */
const squares = (() => {
  /** @type {Share[][]} */
  const all = Array.from({ length: SIDE * (SIDE + 1) }, () => []);
  const { series, born, died, freed, count, bytes } = data.cohorts;
  series.forEach((series, at) => {
    const row = freed[at] ? squareOf[died[at]] : NEVER;
    const shares = all[squareOf[born[at]] + SIDE * row];
    let share = shares.find((share) => share.series === series);
    if (!share) shares.push((share = { series, bytes: 0, count: 0 }));
    share.bytes += bytes[at];
    share.count += count[at];
  });
  return all.map((shares) => shares.filter((it) => it.bytes > 0).sort((a, b) => b.bytes - a.bytes));
})();

/** Merges columns into squares of one size, large enough to see and to point at. */
function mergeColumns() {
  const { edges } = data;
  const widest = Math.max(...edges.slice(1).map((edge, column) => edge - edges[column]));
  const width = widest * Math.ceil((END - START) / MOST_SQUARES / widest);
  const square = (/** @type {number} */ column) => Math.floor(edges[column] / width + 1e-6);
  const starts = (/** @type {number} */ at) =>
    square(at) !== square(at - 1) && END - edges[at] > width / 2;
  return [...edges.keys()].filter((at) => at % columns === 0 || starts(at));
}

/**
 * @param {number} born
 * @param {number} died
 */
function shape(born, died) {
  const [left, right] = [born, born + 1].map((at) => x.edge(firstColumns[at]));
  const [low, high] =
    died === NEVER
      ? [NEVER_BOTTOM, NEVER_TOP]
      : [died, died + 1].map((at) => y.edge(firstColumns[at]));
  return `M${left},${low}H${right}V${high}H${left}Z`;
}

/** A square has the colour of its largest share. Each shade stands for four times the bytes. */
function squareShapes() {
  const sums = squares.map((shares) => shares.reduce((sum, share) => sum + share.bytes, 0));
  // A few huge blocks would make all else pale, so the fullest tenth share the strongest shade.
  const ranked = sums.filter(Boolean).sort((a, b) => b - a);
  const full = ranked[Math.floor(ranked.length / 10)];
  return squares.map((shares, at) => {
    if (shares.length === 0) return null;
    const shade = clamp(Math.floor(Math.log2(full / sums[at]) / 2), 0, SHADES - 1);
    const d = shape(at % SIDE, Math.floor(at / SIDE));
    return svg("path", { class: colour(shares[0].series), "fill-opacity": 1 - 0.16 * shade, d });
  });
}

function draw() {
  const width = chart.clientWidth;
  x = new TimeScale(68, width - 14);
  const label = (/** @type {number} */ at, /** @type {string} */ text) =>
    svg("text", { x: x.near - 8, y: at + 4, "text-anchor": "end" }, text);
  const triangle = `M${x.near},${BOTTOM}V${TOP}H${x.far}Z`;
  const strip = `M${x.near},${NEVER_BOTTOM}V${NEVER_TOP}H${x.far}V${NEVER_BOTTOM}Z`;
  const picture = svg(
    "svg",
    { width, height: HEIGHT, "aria-hidden": true },
    svg("path", { class: "ground", d: triangle + strip }),
    svg("g", { class: "squares" }, ...squareShapes()),
    band,
    label((NEVER_TOP + NEVER_BOTTOM) / 2, "never"),
    ...y.ticks(36).map((tick) => label(y.at(tick), format.time(tick))),
    ...x.labels(BOTTOM + 17, 56),
    svg("text", { x: (x.near + x.far) / 2, y: HEIGHT - 3, "text-anchor": "middle" }, "born"),
    svg("text", { transform: `translate(9,${(TOP + BOTTOM) / 2 + 14}) rotate(-90)` }, "freed"),
    ...["Short-lived blocks lie", "on the diagonal."].map((text, line) =>
      svg("text", { x: x.far, y: BOTTOM - 24 + 15 * line, "text-anchor": "end" }, text),
    ),
    outline,
  );
  fill(chart, [picture]);
  drawBand();
}

function drawBand() {
  if (!range.value) return band.removeAttribute("d");
  const [left, right] = [range.value.from, range.value.to].map((edge) => x.edge(edge));
  band.setAttribute("d", `M${left},${NEVER_TOP}H${right}V${BOTTOM}H${left}Z`);
}

/**
 * @param {number} born
 * @param {number} died
 */
function moveCursor(born, died) {
  born = clamp(born, 0, SIDE - 1);
  died = clamp(died, born, NEVER);
  cursor = { born, died };
  outline.setAttribute("d", shape(born, died));
  const during = (/** @type {number} */ at) =>
    `${edgeTime(firstColumns[at])} and ${edgeTime(firstColumns[at + 1])}`;
  const { right, bottom } = outline.getBoundingClientRect();
  const shares = squares[born + SIDE * died];
  showTooltip(right, bottom, [
    html("p", {}, `Born between ${during(born)},`),
    html("p", {}, died === NEVER ? "never freed" : `freed between ${during(died)}`),
    shares.length === 0 && html("p", { class: "muted" }, "No blocks"),
    ...shares.map(({ series, bytes, count }) =>
      tooltipRow(swatch(series), seriesName(series), amountText([bytes, count])),
    ),
  ]);
}

function leave() {
  outline.removeAttribute("d");
  hideTooltip();
}

function chooseBirths() {
  range.set({ from: firstColumns[cursor.born], to: firstColumns[cursor.born + 1] });
}

export function showAging() {
  draw();
  range.onChange(drawBand);
  onWidthChange(chart, draw);
  chart.addEventListener("pointermove", (event) => {
    const { left, top } = chart.getBoundingClientRect();
    const born = squareOf[x.column(event.clientX - left)];
    const height = event.clientY - top;
    const died = height < TOP ? NEVER : squareOf[y.column(height)];
    if (died < born) leave();
    else moveCursor(born, died);
  });
  chart.addEventListener("click", () => outline.hasAttribute("d") && chooseBirths());
  chart.addEventListener("pointerleave", leave);
  chart.addEventListener(
    "focus",
    () => chart.matches(":focus-visible") && moveCursor(cursor.born, cursor.died),
  );
  chart.addEventListener("blur", leave);
  onKeys(chart, {
    ArrowLeft: () => moveCursor(cursor.born - 1, cursor.died),
    ArrowRight: () => moveCursor(cursor.born + 1, cursor.died),
    ArrowUp: () => moveCursor(cursor.born, cursor.died + 1),
    ArrowDown: () => moveCursor(Math.min(cursor.born, cursor.died - 1), cursor.died - 1),
    Home: () => moveCursor(0, cursor.died),
    End: () => moveCursor(SIDE, cursor.died),
    Enter: chooseBirths,
    " ": chooseBirths,
    Escape: () => {
      range.set(null);
      leave();
    },
  });
}
