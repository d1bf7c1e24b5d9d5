// The tree of processes. Each leads to the page of that process alone.

import { commandLine } from "view/commands.js";
import { data } from "view/data.js";
import { byId, html, inputById } from "view/dom.js";
import * as format from "view/format.js";
import { bar, number } from "view/numbers.js";
import { hasPart, index, linkTo, part } from "view/parts.js";
import { matcher } from "view/search.js";
import { flat, TreeTable } from "view/tree-table.js";

/** @import { Process } from "view/parts.js" */

const { rows: all, leftOut, moment, options } = index.processes;
const table = new TreeTable(byId("processes"));
const search = inputById("process-search");
const START = all.reduce((time, row) => Math.min(time, row.start), Infinity);
const END = all.reduce((time, row) => Math.max(time, row.end), 0);

/** @param {Process} process */
function narrowing({ pid }) {
  if (String(pid) === part) return html("b", {}, "Shown");
  const attributes = {
    id: `only-${pid}`,
    href: linkTo(String(pid)),
    "aria-label": `Show only ${pid}`,
  };
  return hasPart(String(pid)) && html("a", attributes, "Show only");
}

/** @param {Process} process */
function detail({ pid, command }) {
  const view = commandLine(`view ${data.commands.trace} --pid ${pid}${options}`);
  const lacks = pid !== null && !hasPart(String(pid));
  return html(
    "div",
    { class: "detail" },
    html("p", { class: "path" }, html("code", {}, command)),
    lacks &&
      html("p", {}, "This file has no room for a page of this process. To get one, run ", view),
  );
}

/** @param {Process} process */
function life({ start, end }) {
  const element = bar(Math.max(end - start, 1e-9), END - START, start - START);
  element.title = `${format.time(start)} to ${format.time(end)}`;
  return element;
}

function draw() {
  const matches = matcher(search.value);
  const has = (/** @type {Process} */ it) =>
    [String(it.pid), it.command, it.fate].some(matches ?? Boolean);
  const rows = matches ? all.filter(has).sort((a, b) => b.peak[0] - a.peak[0]) : all;
  /** @param {"peak" | "live" | "allocations"} key */
  const figure = (key) => (/** @type {number} */ row) =>
    number(key, rows[row][key][0], key === "allocations" ? "count" : "bytes", rows[row][key][1]);
  table.load({
    parents: matches ? flat(rows) : rows.map((row) => row.parent),
    title: "Process",
    name: (row) => [
      html("code", { title: rows[row].command }, html("span", {}, rows[row].command)),
    ],
    note(row) {
      const { pid, earlier, fate, failed, end } = rows[row];
      return [
        narrowing(rows[row]),
        pid !== null && html("span", { class: "pid" }, `pid ${pid}`),
        html("span", { class: failed ? "fate bad" : "fate" }, `${fate} at ${format.time(end)}`),
        earlier.length > 0 && html("span", {}, `began as ${earlier.toReversed().join(", then ")}`),
      ];
    },
    columns: [
      ["Life", "share", (row) => life(rows[row])],
      ["Own peak", "figure", figure("peak")],
      [`Live ${moment}`, "figure", figure("live")],
      ["Allocations", "figure", figure("allocations")],
    ],
    detail: (row) => detail(rows[row]),
    mark: (row) => String(rows[row].pid) === part && "marked",
    empty: "No process matches.",
  });
  if (!matches) openFirst();
  table.draw();
  const count = matches ? `${format.exact(rows.length)} of ` : "";
  byId("process-count").textContent =
    `${count}${format.exact(all.length)}, by their peaks. ${leftOut ?? ""}`;
}

/** Opens the way to the highest peak, to a failure, and to the process that is on show. */
function openFirst() {
  const highest = all.reduce((best, row, at) => (row.peak[0] > all[best].peak[0] ? at : best), 0);
  const rows = [
    all.findIndex((row) => row.failed),
    table.childrenOf(0).at(0) ?? -1,
    highest,
    all.findIndex((row) => String(row.pid) === part),
  ];
  for (const row of rows) if (row >= 0) table.reveal(row);
}

/**
 * Returns whether there is such a process.
 * @param {string} pid
 */
export function focusProcess(pid) {
  const row = all.findIndex((process) => String(process.pid) === pid);
  if (row < 0) return false;
  table.reveal(row);
  table.draw();
  document.getElementById(`only-${pid}`)?.focus();
  return true;
}

export function showProcesses() {
  if (all.length < 2 || part === "baseline") return;
  byId("processes-card").hidden = false;
  draw();
  search.addEventListener("input", draw);
}
