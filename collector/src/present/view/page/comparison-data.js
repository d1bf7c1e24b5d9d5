// What changed since the baseline. `view/comparison.rs` writes it. In each pair, the old is first.

/** @import { Metric, Tree } from "view/data.js" */
/** @import { HolderChanges } from "view/graph-data.js" */
/** @import { Figure } from "view/parts.js" */

/**
 * @typedef {[sides: Figure[], [difference: number, margin: number, isSignificant: boolean]]} Change
 * @typedef {Record<Metric, Change>} Changes Two moments of one trace have no `peak-bytes`.
 */

/**
 * @typedef {object} Comparison
 * @property {Side[]} sides
 * @property {string[]} warnings
 * @property {Changes} totals
 * @property {{ number: number | null, call: number, note: string, changes: Changes }[]} sites Those
 *   that changed most in any figure. `number` is that in the new trace.
 * @property {Record<Metric, number>} changed At how many sites.
 * @property {{ graphs: string[], changes: HolderChanges } | null} holders
 * @property {Comparison["holders"]} holdersAtPeak If other graphs are nearer to the peaks.
 * @property {string | null} holdersMissing Why there are none, in words that follow "Holders are".
 * @property {Tree} tree The stacks of both, merged by function name.
 * @property {Record<Metric, number[][]>} sums By side, of the stacks that end at each node.
 * @property {number} callsLeftOut
 */

/**
 * `argument` names it in a command. `curve` has the highest live bytes in equal columns,
 * unless it is an inspection. Its `seconds` count from its own start.
 * @typedef {{ argument: string, outcome: string, moment: string, seconds: number,
 *   momentSeconds: number, curve: number[] | null }} Side
 */

export {};
