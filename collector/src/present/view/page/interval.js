// The 95% interval of a sum that only the page knows, such as that of a search.
//
// Every variance comes from `analysis/variances.rs`. This is the last step alone, `Figures::interval`
// in `analysis/figures.rs`, and a test holds the two to the same answers.

/**
 * Sums over a set of stacks. `all` is what they allocated, in the unit of `value`.
 * @typedef {{ value: number, variance: number, all: number, allVariance: number,
 *   allBytes: number, hasOneSize: boolean }} Terms
 */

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
 * @param {Terms} terms
 * @param {boolean} inBytes
 * @param {number} sampleBytes
 */
export function interval(terms, inBytes, sampleBytes) {
  const { value, variance, all, allVariance, allBytes, hasOneSize } = terms;
  const weight = Math.max(
    Math.min(Math.sqrt(variance), (sampleBytes * all) / (allBytes || 1)),
    allVariance / (all || 1),
    hasOneSize ? 0 : inBytes ? sampleBytes : 1,
  );
  if (weight <= 0) return { low: value, high: value };
  return {
    low: Math.min(value, Math.floor(gammaQuantile(value, variance, -1.96))),
    high: Math.max(value, Math.ceil(gammaQuantile(value + weight, variance + weight ** 2, 1.96))),
  };
}
