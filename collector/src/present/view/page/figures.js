// The figures of any set of stacks, for any range of births, with their error when sampling.

import { data } from "view/data.js";
import { html } from "view/dom.js";
import * as format from "view/format.js";
import { interval } from "view/interval.js";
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
 * @param {"count" | "bytes" | "countVariance" | "bytesVariance"} field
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

let ranged = { range: /** @type {Range | null} */ (null), variances: data.stacks.variances };

/**
 * @param {Range | null} range
 * @returns {Record<string, ArrayLike<number>>} One variance for each stack, by metric.
 */
function variances(range) {
  if (!range) return data.stacks.variances;
  if (range !== ranged.range) {
    const variances = {
      ...data.stacks.variances,
      "peak-bytes": [...bornIn(data.peak, "bytesVariance", range)],
      "live-bytes": [...bornIn(data.live, "bytesVariance", range)],
      "live-count": [...bornIn(data.live, "countVariance", range)],
    };
    ranged = { range, variances };
  }
  return ranged.variances;
}

/**
 * @param {Metric} metric
 * @param {Range | null} range
 * @param {number[]} stacks
 */
function estimate(metric, range, stacks) {
  const value = sum(weights(range)[metric], stacks);
  if (data.sampleBytes === null) return { value, low: value, high: value };
  const { inBytes } = METRICS[metric];
  const all = inBytes ? "allocated-bytes" : "allocations";
  const sizeClass = data.stacks.sizeClass[stacks[0]] ?? -1;
  const terms = {
    value,
    variance: sum(variances(range)[metric], stacks),
    all: sum(whole[all], stacks),
    allVariance: sum(data.stacks.variances[all], stacks),
    allBytes: sum(data.stacks.bytes, stacks),
    hasOneSize: sizeClass >= 0 && stacks.every((it) => data.stacks.sizeClass[it] === sizeClass),
  };
  return { value, ...interval(terms, inBytes, data.sampleBytes) };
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
  const { value, low, high } = estimate(metric, range, stacks);
  const { inBytes } = METRICS[metric];
  const round = inBytes ? format.bytes : format.count;
  // Large blocks are always sampled, so some figures of a sampled trace are exact.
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
