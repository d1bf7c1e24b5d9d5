// Live bytes over time, summed from the blocks by column of birth and of death.

import { columns, data } from "view/data.js";
import { weights } from "view/figures.js";
import { OTHER, seriesOfSite } from "view/names.js";

/** @import { Range } from "view/state.js" */
/** @typedef {{ time: number, bytes: number[] }} Point What each series has live at a time. */

/**
 * A point for each edge.
 * @param {Range | null} range
 * @returns {Point[]}
 */
export function edgePoints(range) {
  const changes = Array.from({ length: columns + 2 }, () => new Float64Array(OTHER + 1));
  const { series, born, died, bytes } = data.cohorts;
  born.forEach((column, at) => {
    if (range && (column < range.from || column >= range.to)) return;
    changes[column + 1][series[at]] += bytes[at];
    changes[died[at] + 1][series[at]] -= bytes[at];
  });
  const live = Array(OTHER + 1).fill(0);
  return data.edges.map((time, edge) => ({
    time,
    bytes: Array.from(changes[edge], (change, at) => Math.max(0, (live[at] += change))),
  }));
}

/**
 * The peak rarely falls on an edge, so it is a point of its own.
 * @param {Range | null} range
 */
export function pointsWithPeak(range) {
  const points = edgePoints(range);
  const time = data.peakTime;
  if (time === null) return points;
  const bytes = Array(OTHER + 1).fill(0);
  const shares = weights(range)["peak-bytes"];
  data.stacks.site.forEach((site, stack) => (bytes[seriesOfSite[site]] += shares[stack]));
  const after = points.findIndex((point) => point.time > time);
  return points.toSpliced(after < 1 ? columns : after, 0, { time, bytes });
}

/** @param {Point} point */
export function total(point) {
  return point.bytes.reduce((sum, bytes) => sum + bytes, 0);
}
