// The parts of the file, of which the page shows the one that its address names.
//
// `all` is what heaptrace was asked for, `baseline` is the older trace of a comparison, and a pid is
// that process alone. Each is a `Data`, with the figures that the commands give for it. `index` is
// shown with all of them. `view/parts.rs` and `view/processes.rs` write them.

import { byId, html } from "view/dom.js";
import { remember } from "view/memory.js";

/** @typedef {[value: number, isEstimate: boolean]} Figure */

/**
 * @typedef {object} Process
 * @property {number | null} pid `null` for several that a rollup has merged.
 * @property {number | null} parent An earlier row.
 * @property {string} name
 * @property {string} command
 * @property {string[]} earlier The programs that it ran before its last, the latest first.
 * @property {number} start
 * @property {number} end
 * @property {string} fate In words.
 * @property {boolean} failed
 * @property {Figure} peak
 * @property {Figure} live
 * @property {Figure} allocations
 */

/**
 * Siblings are in the order of the highest peaks that they lead to. `options` are those that a
 * command needs beside `--pid`.
 * @typedef {{ rows: Process[], leftOut: string | null, moment: string, options: string }} Processes
 */

/** @param {string} name */
export function hasPart(name) {
  return name !== "index" && document.getElementById(`part-${name}`) !== null;
}

/** @param {string} name */
export async function unpack(name) {
  const text = atob(byId(`part-${name}`).textContent);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(unpacked).json();
}

/** @param {string} name */
export function linkTo(name) {
  return /^\d/.test(name) ? `#pid=${name}` : `#${name}`;
}

/**
 * A pid, which leads to its page if the file has one.
 * @param {number} pid
 */
export function pidLink(pid) {
  const name = String(pid);
  return hasPart(name) ? html("a", { href: linkTo(name) }, name) : name;
}

const named = location.hash.replace(/^#(pid=)?/, "");
export const part = hasPart(named) ? named : "all";

/** @type {{ processes: Processes }} */
export const index = await unpack("index");

// Every module is built around one part, so another one starts the page afresh.
history.scrollRestoration = "manual";
addEventListener("hashchange", () => {
  remember("previous part", part);
  location.reload();
});
