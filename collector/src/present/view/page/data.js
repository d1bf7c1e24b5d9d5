// The figures that heaptrace packed into the page. `view/data.rs` writes them.
//
// Long tables are stored as one array for each field. Times are in seconds. A column is the
// span of time between two neighbouring `edges`.

import { byId } from "view/dom.js";

/** @import { Formula } from "view/formula.js" */

/**
 * @typedef {object} Data
 * @property {Heading} heading
 * @property {Sampling | null} sampling
 * @property {{ name: string, time: number, chosen: boolean }} moment
 * @property {number | null} peakTime
 * @property {[name: string, time: number][]} snapshots
 * @property {number[]} edges
 * @property {number[]} resident At the end of each column; 0 if unknown.
 * @property {Split | null} split
 * @property {number[]} series The sites that have a colour. One more series holds the rest.
 * @property {Cohorts} cohorts
 * @property {Site[]} sites In the order of the report.
 * @property {string[]} sizeLabels For each class of `Site.sizes`.
 * @property {string[]} lifetimeLabels For each class of `Site.lifetimes`.
 * @property {{ name: string[], short: string[], library: boolean[] }} functions
 * @property {string[]} files
 * @property {{ function: number[], file: number[], line: number[] }} calls
 * @property {{ rise: number[], call: number[] }} tree In preorder. A node's parent lies `rise`
 *   levels above the node before it.
 * @property {Stacks} stacks
 * @property {Survivors} live
 * @property {Survivors} peak
 */

/**
 * The mean distance between samples, and the formulas for the low and the high end of an interval.
 * `analysis/select/interval.rs` describes their inputs.
 * @typedef {{ bytes: number, intervals: { bytes: Formula[], count: Formula[] } }} Sampling
 */

/** @typedef {"live-bytes" | "peak-bytes" | "live-count" | "allocations" | "allocated-bytes"} Metric */

/**
 * @typedef {object} Heading
 * @property {string} program
 * @property {string} command
 * @property {string} outcome
 * @property {string} coverage
 * @property {boolean} complete
 * @property {string[]} warnings
 * @property {string} filters In words; empty if there are none.
 * @property {string} trace Quoted for a shell.
 * @property {string} options What a command needs to find the same sites, after a space.
 */

/**
 * Blocks by series, column of birth and column of death. Those that were never freed die with
 * their process, or one past the last column.
 * @typedef {{ series: number[], born: number[], died: number[], freed: boolean[],
 *   count: number[], bytes: number[] }} Cohorts
 */

/**
 * In the order of their nodes. `step` is a stack's node less that of the stack before it. The
 * variances and the size classes of the sampled blocks are empty unless the trace is sampled.
 * @typedef {{ step: number[], site: number[], count: number[], bytes: number[],
 *   variances: Record<Metric, number[]>, sizeClasses: number[][] }} Stacks
 */

/**
 * The blocks that are live at one moment, by stack and column of birth. `step` is an entry's stack
 * less that of the entry before it. An edge is `blurred` if it cuts through merged times of birth.
 * @typedef {{ step: number[], column: number[], count: number[], bytes: number[],
 *   countVariance: number[], bytesVariance: number[], blurred: boolean[] }} Survivors
 */

/**
 * @typedef {object} Site
 * @property {number} number
 * @property {number[]} calls Innermost first. The last one names the site.
 * @property {string} note What it calls, or whose it is, in words.
 * @property {"growing" | "steady" | "transient"} trend
 * @property {string | null} rate How fast it grows, in words, if it does.
 * @property {Sparse} changes Of its live bytes, by column.
 * @property {Sparse} sizes
 * @property {Sparse} lifetimes
 * @property {string[]} holders The main ways in which its blocks are held, if there is a graph.
 */

/**
 * What the resident memory consists of, and the sites that pin it or leave it untouched.
 * @typedef {{ headline: string, parts: [string, number][], lists: [string, [string, number][]][],
 *   caveats: string[] }} Split
 */

/** @typedef {[index: number, value: number][]} Sparse */

/** @returns {Promise<Data>} */
async function unpack() {
  const text = atob(byId("data").textContent);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(unpacked).json();
}

export const data = await unpack();
export const columns = data.edges.length - 1;
