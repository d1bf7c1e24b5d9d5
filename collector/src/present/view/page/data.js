// The figures of the part that is on show. `view/data.rs` writes them.
//
// Long tables are stored as one array for each field. Times are in seconds. A column is the
// span of time between two neighbouring `edges`.

import { part, unpack } from "view/parts.js";

/** @import { Comparison } from "view/comparison-data.js" */
/** @import { Graphs } from "view/graph-data.js" */
/** @import { Formula } from "view/formula.js" */

/**
 * @typedef {object} Data
 * @property {boolean} isInspection Its sites only name blocks.
 * @property {Heading} heading
 * @property {Commands} commands
 * @property {{ sites: number, stacks: number, snapshots: number }} leftOut
 * @property {Sampling | null} sampling
 * @property {{ name: string, time: number, chosen: boolean }} moment
 * @property {number | null} peakTime
 * @property {[name: string, time: number][]} snapshots
 * @property {number[]} edges
 * @property {number[]} resident The highest in each column; 0 if unknown.
 * @property {[time: number, bytes: number[]][]} spikes By series, where a column rose above its edges.
 * @property {Graphs} graphs
 * @property {Comparison | null} comparison
 * @property {number | null} lead The site to look at first.
 * @property {"growing" | "steady" | "largest" | null} leadReason
 * @property {{ partNames: string[], readings: (Reading | null)[] } | null} cgroup By column.
 * @property {Split | null} split
 * @property {number[]} series The sites that have a colour. One more series holds the rest.
 * @property {Cohorts} cohorts
 * @property {Site[]} sites In the order of the report.
 * @property {string[]} sizeLabels For each class of `Site.sizes`.
 * @property {string[]} lifetimeLabels For each class of `Site.lifetimes`.
 * @property {{ name: string[], short: string[], library: boolean[], marker: boolean[] }} functions
 *   A marker is no function, but stands for frames that are unknown.
 * @property {string[]} files
 * @property {{ function: number[], file: number[], line: number[], address: number[] }} calls
 * @property {Record<number, number>} siteCalls By number, for the sites that other lists refer to.
 * @property {Tree} tree
 * @property {Stacks} stacks
 * @property {Survivors} live
 * @property {Survivors} peak
 */

/**
 * In preorder. A node's parent lies `rise` levels above the node before it.
 * @typedef {{ rise: number[], call: number[] }} Tree
 */

/**
 * What a command needs to give the page's figures. Each option follows a space.
 * @typedef {object} Commands
 * @property {string} trace Quoted for a shell.
 * @property {string} at
 * @property {string} filters Without the times of birth.
 * @property {(string | null)[]} bounds For each edge, its moment as a bound for those.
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
 * @property {boolean} isGrave The trace is incomplete, or a process was killed for memory.
 * @property {string[]} warnings
 * @property {string} filters In words; empty if there are none.
 * @property {boolean} isShare Whether the figure of the peak is only these blocks' share of it.
 * @property {number | null} endedEarlier How many processes the live figures leave out.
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
 * A site that is left out is one past the last.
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
 * @property {number} growth The same in bytes a second.
 * @property {number} size The most that it is known to have held at once.
 * @property {Sparse} changes Of its live bytes, by column.
 * @property {Sparse} spikes Its highest live bytes, in the columns where they rose above both edges.
 * @property {Sparse} sizes
 * @property {Sparse} lifetimes
 * @property {string[]} holders The main ways in which its blocks are held, if there is a graph.
 */

/**
 * What the resident memory consists of, and the sites that pin it or leave it untouched.
 * @typedef {{ headline: string, parts: [string, number][], lists: SiteList[],
 *   caveats: string[] }} Split
 * @typedef {{ meaning: string, sites: [site: number, bytes: number][], more: number }} SiteList
 */

/** @typedef {{ limit: number, used: number, parts: number[] }} Reading The fullest of a column. */

/** @typedef {[index: number, value: number][]} Sparse */

/** @type {Data} */
export const data = await unpack(part);
export const columns = data.edges.length - 1;
/** No allocation was recorded, so there is no history and no stack to show. */
export const hasOnlyGraph =
  (data.isInspection || data.sites.length === 0) && data.graphs.views.length > 0;
