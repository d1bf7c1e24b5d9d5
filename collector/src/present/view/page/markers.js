// The marks of the snapshots and of the chosen moment above the timeline.
//
// Names lie in as many lanes as they need. If there is no room for all of them in full, each mark
// gets a number, and a list under the chart has the names.

import { clamp, END, START } from "view/axes.js";
import { data } from "view/data.js";
import { html, svg } from "view/dom.js";

/** @import { TimeScale } from "view/axes.js" */

const LANE = 14;
const NAME_LANES = 3;
const GAP = 8;

/** @type {[name: string, time: number][]} */
const moments = data.snapshots.filter(([, time]) => START <= time && time <= END);
const { moment, peakTime } = data;
if (
  moment.chosen &&
  moment.time !== peakTime &&
  !moments.some(([, time]) => time === moment.time)
) {
  moments.push([moment.name.replace(/^at /, ""), moment.time]);
}
moments.sort((a, b) => a[1] - b[1]);

const ruler = /** @type {CanvasRenderingContext2D} */ (html("canvas").getContext("2d"));

/**
 * Puts each label into the lowest lane that has room for it.
 * @param {string[]} labels
 * @param {TimeScale} x
 */
function layOut(labels, x) {
  ruler.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  /** @type {number[]} How far each lane is taken. */
  const lanes = [];
  const places = labels.map((label, at) => {
    const { width } = ruler.measureText(label);
    const left = clamp(x.at(moments[at][1]) - width / 2, 0, x.far + GAP - width);
    const free = lanes.findIndex((taken) => taken + GAP <= left);
    const lane = free < 0 ? lanes.length : free;
    lanes[lane] = left + width;
    return { label, left, lane, fits: width <= x.far / 2 };
  });
  return { places, lanes: lanes.length };
}

/**
 * @param {TimeScale} x
 * @param {number} height Of the chart below the marks.
 */
export function markers(x, height) {
  const named = layOut(
    moments.map(([name]) => name),
    x,
  );
  const isNamed = named.lanes <= NAME_LANES && named.places.every((place) => place.fits);
  const { places, lanes } = isNamed
    ? named
    : layOut(
        moments.map((_, at) => String(at + 1)),
        x,
      );
  const top = 6 + LANE * Math.max(1, lanes);
  const marks = places.map(({ label, left, lane }, at) => {
    const [middle, base] = [x.at(moments[at][1]), top - 7 - LANE * lane];
    return svg(
      "g",
      { class: "marker" },
      svg("path", { d: `M${middle},${top + height}V${base + 3}` }),
      svg("circle", { cx: middle, cy: top, r: 2.5 }),
      svg("text", { x: left, y: base }, label),
    );
  });
  const key = moments.map(([name], at) => html("span", {}, html("b", {}, String(at + 1)), name));
  // The lines of the higher lanes must pass behind the names in the lower ones.
  const order = [...marks.keys()].sort((a, b) => places[b].lane - places[a].lane);
  return { top, marks: order.map((at) => marks[at]), key: isNamed ? [] : key };
}
