// The figures of any set of stacks, for any range of births, with their error when sampling.

import { data } from "view/data.js";
import { html } from "view/dom.js";
import * as format from "view/format.js";
import { stackCount } from "view/stacks.js";

/** @import { Survivors } from "view/data.js" */
/** @import { Range } from "view/state.js" */
/** @typedef {"live-bytes" | "peak-bytes" | "live-count" | "allocations" | "allocated-bytes"} Metric */
/** @typedef {Record<Metric, ArrayLike<number>>} Weights One figure for each stack. */

/**
 * Those that are `ranged` can be told apart by time of birth.
 * @type {Record<Metric, { label: string, inBytes: boolean, ranged: boolean }>}
 */
export const METRICS = {
  "peak-bytes": { label: "At peak", inBytes: true, ranged: true },
  "live-bytes": { label: `Live ${data.moment.name}`, inBytes: true, ranged: true },
  "live-count": { label: "Live blocks", inBytes: false, ranged: true },
  allocations: { label: "Allocations", inBytes: false, ranged: false },
  "allocated-bytes": { label: "Allocated", inBytes: true, ranged: false },
};
export const ALL_METRICS = /** @type {Metric[]} */ (Object.keys(METRICS));
export const ALL_STACKS = Array.from({ length: stackCount }, (_, stack) => stack);

/**
 * @param {Survivors} survivors
 * @param {"count" | "bytes"} field
 * @param {Range | null} range
 */
function bornIn(survivors, field, range) {
  const sums = new Float64Array(stackCount);
  let stack = 0;
  survivors.column.forEach((column, at) => {
    stack += survivors.step[at];
    if (!range || (column >= range.from && column < range.to)) sums[stack] += survivors[field][at];
  });
  // Apportioning can take a sum below zero.
  return sums.map((sum) => Math.max(0, sum));
}

/**
 * @param {Range | null} range
 * @returns {Weights}
 */
function weigh(range) {
  return {
    "peak-bytes": bornIn(data.peak, "bytes", range),
    "live-bytes": bornIn(data.live, "bytes", range),
    "live-count": bornIn(data.live, "count", range),
    allocations: data.stacks.count,
    "allocated-bytes": data.stacks.bytes,
  };
}

const whole = weigh(null);
let latest = { range: /** @type {Range | null} */ (null), weights: whole };

/** @param {Range | null} range */
export function weights(range) {
  if (range && range !== latest.range) latest = { range, weights: weigh(range) };
  return range ? latest.weights : whole;
}

/**
 * @param {ArrayLike<number>} values
 * @param {number[]} stacks
 */
export function sum(values, stacks) {
  return stacks.reduce((total, stack) => total + values[stack], 0);
}

/**
 * @param {number} mean
 * @param {number} variance
 * @param {number} z
 */
function gammaQuantile(mean, variance, z) {
  const spread = variance / (9 * mean * mean);
  return mean * Math.max(0, 1 - spread + z * Math.sqrt(spread)) ** 3 || 0;
}

/**
 * The 95% interval of a sampled sum, as `analysis/figures.rs` computes it.
 * @param {Metric} metric
 * @param {ArrayLike<number>} values
 * @param {number[]} stacks
 */
function interval(metric, values, stacks) {
  const { count, bytes, countVariance, bytesVariance } = data.stacks;
  const [all, variances] = METRICS[metric].inBytes
    ? [bytes, bytesVariance]
    : [count, countVariance];
  const mean = sum(values, stacks);
  let variance = 0;
  for (const stack of stacks) variance += (variances[stack] * values[stack]) / (all[stack] || 1);
  const perByte = sum(all, stacks) / (sum(bytes, stacks) || 1);
  const typical = sum(variances, stacks) / (sum(all, stacks) || 1);
  const weight = Math.max(
    Math.min(Math.sqrt(variance), (data.sampleBytes ?? 0) * perByte),
    typical,
  );
  if (weight <= 0) return { low: mean, high: mean };
  return {
    low: Math.min(mean, Math.floor(gammaQuantile(mean, variance, -1.96))),
    high: Math.max(mean, Math.ceil(gammaQuantile(mean + weight, variance + weight ** 2, 1.96))),
  };
}

/** What goes before a figure that has no interval beside it. */
export const ABOUT = data.sampleBytes === null ? "" : "~";

/**
 * A rounded sum that shows its exact value on hover. An estimate is followed by its interval.
 * @param {Metric} metric
 * @param {Range | null} range
 * @param {number[]} stacks
 */
export function figure(metric, range, stacks) {
  const values = weights(range)[metric];
  const value = sum(values, stacks);
  const { inBytes } = METRICS[metric];
  const round = inBytes ? format.bytes : format.count;
  // Large blocks are always sampled, so some figures of a sampled trace are exact.
  const { low, high } = ABOUT ? interval(metric, values, stacks) : { low: value, high: value };
  const mark = low === high ? "" : ABOUT;
  const title = mark + format.exact(value) + (inBytes ? " bytes" : "");
  const attributes = { value, title, "data-metric": metric, class: value ? undefined : "zero" };
  const element = html("data", attributes, mark + round(value));
  if (mark) {
    const title = `95% interval: ${format.exact(low)} to ${format.exact(high)}`;
    const ends = `${round(low)}–${round(high)}`.replace(/( \w+)(–.*\1)$/, "$2");
    element.append(" ", html("small", { title }, `(${ends})`));
  }
  return element;
}
