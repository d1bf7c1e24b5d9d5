// Live bytes over time, summed from the blocks by column of birth and of death.

import { columnOf } from "view/axes.js";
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
 * The edges, and the spikes and the peak that fall between them. A spike has no times of birth, so a
 * range has none.
 * @param {Range | null} range
 */
export function outlinePoints(range) {
  const time = data.peakTime;
  const spikes = range ? [] : data.spikes.map(([time, bytes]) => ({ time, bytes }));
  const points = [...edgePoints(range), ...spikes];
  if (time === null) return points.sort((a, b) => a.time - b.time);
  const peak = { time, bytes: Array(OTHER + 1).fill(0) };
  const shares = weights(range)["peak-bytes"];
  data.stacks.site.forEach((site, stack) => (peak.bytes[seriesOfSite[site]] += shares[stack]));
  const twin = spikes.find(
    (spike) => columnOf(spike.time) === columnOf(time) && total(spike) <= total(peak),
  );
  return [...points.filter((point) => point !== twin), peak].sort((a, b) => a.time - b.time);
}

/** @param {Point} point */
export function total(point) {
  return point.bytes.reduce((sum, bytes) => sum + bytes, 0);
}
