// What the heap graphs say. `view/graphs.rs` and `view/holders.rs` write it. Sites go by number.

/** @typedef {[bytes: number, blocks: number]} Amount */
/** @typedef {[rows: number, sum: Amount] | null} Rest What a list leaves out. */

/**
 * @typedef {object} Graphs
 * @property {GraphView[]} views The first is the nearest to the chosen moment.
 * @property {string | null} absence Why there is none.
 * @property {number} largest Another view than the first if that lacks most of the heap.
 * @property {number} leftOut How many graphs are in no view.
 */

/**
 * One graph of each process, for one moment.
 * @typedef {object} GraphView
 * @property {string} name Follows "graph".
 * @property {string | null} snapshot
 * @property {number} time The moment that it stands for.
 * @property {string} age Follows "taken".
 * @property {string} at The option that chooses it in a command.
 * @property {number} processes
 * @property {string[]} caveats
 * @property {Amount} total
 * @property {Amount} unreached
 * @property {[site: number, Amount][]} leakedBySite Directly or not.
 * @property {Leaks} leaks
 * @property {HolderRow[]} holders Each after its parent and its larger siblings.
 * @property {{ rows: TypeRow[], rest: Rest }} types
 * @property {[view: number, HolderChanges, note: string | null][]} growth Since each earlier view.
 */

/**
 * @typedef {object} Leaks
 * @property {{ label: string, tone: "bad" | "good" | "unsure", text: string }[]} verdicts
 * @property {Amount} total
 * @property {Amount} suppressed
 * @property {LeakGroup[]} groups
 * @property {Rest} rest
 */

/**
 * The leaks that begin at one site.
 * @typedef {{ site: number, via: string | null, how: string, total: Amount, direct: Amount,
 *   indirect: Amount, parts: { how: string, site: number, amount: Amount }[],
 *   moreParts: number, pids: [pid: number, bytes: number][], morePids: number }} LeakGroup
 */

/**
 * A holder, or blocks that are held in the same way, or the sum of the siblings that are left out.
 * @typedef {object} HolderRow
 * @property {number | null} parent
 * @property {string} name Of the holder, or of the pointers that lead here.
 * @property {string} blocks Their number and type.
 * @property {string[]} notes
 * @property {Amount} total With all the rows below it.
 * @property {number | null} own
 * @property {number | null} retained The bytes that are reached only through it.
 * @property {string[]} path From a root.
 * @property {[site: number, Amount][]} sites
 * @property {number} moreSites
 * @property {number[]} pids Of a holder that several processes have.
 */

/** @typedef {{ name: string, site: number | null, own: Amount, retained: number }} TypeRow */

/**
 * @typedef {{ rows: { name: string, path: string | null, old: number, new: number, bytes: number,
 *   blocks: number }[], more: number }} HolderChanges
 */

export {};
