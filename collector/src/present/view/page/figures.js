// Adds up the figures of any set of stacks, for any range of births. In a sampled trace it adds up
// their variances too, and puts the sums into the analysis's formula for the 95% interval.

import { data } from "view/data.js";
import { html } from "view/dom.js";
import * as format from "view/format.js";
import { evaluate } from "view/formula.js";
import { number, rounded } from "view/numbers.js";
import { stackCount } from "view/stacks.js";

/** @import { Metric, Survivors } from "view/data.js" */
/** @import { Unit } from "view/numbers.js" */
/** @import { Range } from "view/state.js" */
/** @typedef {Record<Metric, ArrayLike<number>>} ByStack For each metric, a number for each stack. */

/**
 * A metric is `ranged` if it can be narrowed to a range of births.
 * @type {Record<Metric, { label: string, unit: Unit, ranged: boolean }>}
 */
export const METRICS = {
  "peak-bytes": { label: "At peak", unit: "bytes", ranged: true },
  "live-bytes": { label: `Live ${data.moment.name}`, unit: "bytes", ranged: true },
  "live-count": { label: "Live blocks", unit: "count", ranged: true },
  allocations: { label: "Allocations", unit: "count", ranged: false },
  "allocated-bytes": { label: "Allocated", unit: "bytes", ranged: false },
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
  // Where times of birth were merged, a range gets an estimated share, which can be negative.
  return sums.map((sum) => Math.max(0, sum));
}

/**
 * Keeps the results for the whole run and for the latest range, which are asked for many times.
 * @param {(range: Range | null) => ByStack} compute
 */
function cached(compute) {
  /** @type {Map<Range | null, ByStack>} */
  const results = new Map();
  return (/** @type {Range | null} */ range) => {
    const result = results.get(range) ?? compute(range);
    if (range) for (const key of results.keys()) if (key) results.delete(key);
    results.set(range, result);
    return result;
  };
}

export const weights = cached((range) => ({
  "peak-bytes": bornIn(data.peak, "bytes", range),
  "live-bytes": bornIn(data.live, "bytes", range),
  "live-count": bornIn(data.live, "count", range),
  allocations: data.stacks.count,
  "allocated-bytes": data.stacks.bytes,
}));

const variances = cached((range) => ({
  ...data.stacks.variances,
  ...(range && {
    "peak-bytes": bornIn(data.peak, "bytesVariance", range),
    "live-bytes": bornIn(data.live, "bytesVariance", range),
    "live-count": bornIn(data.live, "countVariance", range),
  }),
}));

/**
 * @param {ArrayLike<number>} values
 * @param {number[]} stacks
 */
export function sum(values, stacks) {
  return stacks.reduce((total, stack) => total + values[stack], 0);
}

/**
 * @param {Metric} metric
 * @param {Range | null} range
 * @param {number[]} stacks
 */
function estimate(metric, range, stacks) {
  const value = sum(weights(range)[metric], stacks);
  if (!data.sampling) return { value, low: value, high: value };
  const { unit } = METRICS[metric];
  const allocated = unit === "bytes" ? "allocated-bytes" : "allocations";
  const inputs = {
    value,
    variance: sum(variances(range)[metric], stacks),
    allocated: sum(data.stacks[unit], stacks),
    allocatedVariance: sum(data.stacks.variances[allocated], stacks),
    allocatedBytes: sum(data.stacks.bytes, stacks),
    sizeClasses: new Set(stacks.flatMap((stack) => data.stacks.sizeClasses[stack])).size,
    sampleBytes: data.sampling.bytes,
  };
  const [low, high] = data.sampling.intervals[unit].map((end) => evaluate(end, inputs));
  return { value, low, high };
}

/**
 * A rounded sum that shows its exact value on hover. An estimate is followed by its interval.
 * @param {Metric} metric
 * @param {Range | null} range
 * @param {number[]} stacks
 */
export function figure(metric, range, stacks) {
  const { value, low, high } = estimate(metric, range, stacks);
  const { unit } = METRICS[metric];
  // Large blocks are always sampled, so some figures of a sampled trace are exact.
  const element = number(metric, value, unit, low !== high);
  if (low !== high) {
    const round = (/** @type {number} */ end) => rounded(end, unit, true);
    const title = `95% interval: ${format.exact(low)} to ${format.exact(high)}`;
    const ends = `${round(low)}–${round(high)}`.replace(/( \w+)(–.*\1)$/, "$2");
    element.append(" ", html("small", { title }, `(${ends})`));
  }
  return element;
}

/**
 * How many blocks are live, with the noun.
 * @param {Range | null} range
 */
export function blocks(range) {
  const count = figure("live-count", range, ALL_STACKS);
  return [count, count.value === "1" ? " block" : " blocks"];
}
