// The contents of the tables of holders, of types, and of holders that changed.

import { data } from "view/data.js";
import { html } from "view/dom.js";
import * as format from "view/format.js";
import { functionName } from "view/names.js";
import { amountText, bar, difference, number } from "view/numbers.js";
import { pidLink } from "view/parts.js";
import { siteLink } from "view/site-links.js";
import { flat } from "view/tree-table.js";

/** @import { GraphView, HolderChanges, HolderRow } from "view/graph-data.js" */
/** @import { Content } from "view/tree-table.js" */

const PIDS = 50;
const RETAINS = "What would be freed with it: the bytes that are reached only through it";

/** @param {HolderRow} row */
function detail({ path, sites, moreSites, pids }) {
  if (pids.length > 0) {
    const links = pids.slice(0, PIDS).flatMap((pid, at) => [at > 0 && ", ", pidLink(pid)]);
    const more = pids.length > PIDS && ` and ${format.count(pids.length - PIDS)} more`;
    return html("p", { class: "pids" }, "In pid ", ...links, more);
  }
  if (path.length === 0) return null;
  const hops = path.flatMap((hop, at) => [at > 0 && " → ", html("code", {}, hop)]);
  const lines = sites.map(([site, amount]) =>
    html("p", { class: "line" }, siteLink(site), html("span", {}, amountText(amount))),
  );
  const more =
    moreSites > 0 && html("p", { class: "muted" }, `and ${format.counted(moreSites, "more site")}`);
  return html(
    "div",
    { class: "detail" },
    html("h3", {}, "Path from a root"),
    html("p", { class: "path" }, ...hops),
    lines.length > 0 && html("h3", {}, data.isInspection ? "Blocks" : "Allocated at"),
    ...lines,
    more,
  );
}

/**
 * @param {GraphView} view
 * @param {number | null} marked The number of a site.
 * @returns {Content}
 */
export function holderRows({ holders, total }, marked) {
  const bytes = (/** @type {"own" | "retained"} */ key) => (/** @type {number} */ row) => {
    const value = holders[row][key];
    return value !== null && number(key, value, "bytes");
  };
  return {
    parents: holders.map((row) => row.parent),
    title: "Holder, and the blocks that its pointers lead to",
    name(row) {
      const { name, blocks } = holders[row];
      const target = blocks && html("span", { class: "target" }, `→ ${blocks}`);
      return [name && html("code", { title: name }, functionName(name)), target];
    },
    note(row) {
      const { notes, sites, moreSites } = holders[row];
      const others = sites.length + moreSites - 1;
      const words = [others > 0 && `and ${format.counted(others, "more site")}`, ...notes];
      return [sites.length > 0 && siteLink(sites[0][0]), words.filter(Boolean).join(" · ")];
    },
    columns: [
      ["", "share", (row) => bar(holders[row].total[0], total[0])],
      [
        "Holds",
        "figure",
        (row) => number("holds", holders[row].total[0], "bytes"),
        "With all the rows below it",
      ],
      ["Retains", "figure", bytes("retained"), RETAINS],
      ["Own", "figure", bytes("own"), "Its own blocks alone"],
      [
        "Blocks",
        "figure",
        (row) => number("blocks", holders[row].total[1], "count"),
        "With all the rows below it",
      ],
    ],
    detail: (row) => detail(holders[row]),
    mark: (row) => holders[row].sites.some(([site]) => site === marked) && "marked",
    empty: "No root holds a block in this graph.",
  };
}

/**
 * @param {GraphView} view
 * @returns {Content}
 */
export function typeRows({ types: { rows }, total }) {
  return {
    parents: flat(rows),
    title: "Type",
    name: (row) => [html("code", { title: rows[row].name }, functionName(rows[row].name))],
    note: (row) => (rows[row].site === null ? [] : [siteLink(rows[row].site), "type unknown"]),
    columns: [
      ["", "share", (row) => bar(rows[row].retained, total[0])],
      ["Retains", "figure", (row) => number("retained", rows[row].retained, "bytes"), RETAINS],
      ["Own", "figure", (row) => number("own", rows[row].own[0], "bytes")],
      ["Blocks", "figure", (row) => number("blocks", rows[row].own[1], "count")],
    ],
    empty: "This graph has no block.",
  };
}

/**
 * @param {HolderChanges} changes
 * @param {boolean} isEstimate
 * @returns {Content}
 */
export function changeRows({ rows }, isEstimate) {
  return {
    parents: flat(rows),
    title: "Holder, and the path that changed most",
    name: (row) => [html("code", { title: rows[row].name }, functionName(rows[row].name))],
    note: (row) => [
      rows[row].path && html("code", { class: "path" }, rows[row].path.replaceAll(" -> ", " → ")),
    ],
    columns: [
      ["Change", "figure", (row) => difference("change", rows[row].bytes, "bytes", { isEstimate })],
      [
        "Blocks",
        "figure",
        (row) => difference("blocks", rows[row].blocks, "count", { isEstimate }),
      ],
      ["Old", "figure", (row) => number("old", rows[row].old, "bytes", isEstimate)],
      ["New", "figure", (row) => number("new", rows[row].new, "bytes", isEstimate)],
    ],
    empty: "No holder changed.",
  };
}
