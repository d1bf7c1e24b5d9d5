// The leaks of a graph, by the site at which each begins, as `heaptrace leaks` lists them.

import { data } from "view/data.js";
import { byId, fill, goTo, html } from "view/dom.js";
import * as format from "view/format.js";
import { drawGraphChoice, graphCommand } from "view/graph-choice.js";
import { fullName, functionName, shortName } from "view/names.js";
import { amountText, number } from "view/numbers.js";
import { pidLink } from "view/parts.js";
import { callOf, siteLink } from "view/site-links.js";
import { leakingSite, leakView, range } from "view/state.js";
import { TreeTable } from "view/tree-table.js";

/** @import { Amount, LeakGroup } from "view/graph-data.js" */

/**
 * A group, or one of its parts.
 * @typedef {{ parent: number | null, how: string, site: number, amount: Amount,
 *   group?: LeakGroup }} Row
 */

const table = new TreeTable(byId("leaks"));
/** @type {Row[]} */
let rows = [];

/** @param {LeakGroup[]} groups */
function withParts(groups) {
  /** @type {Row[]} */
  const all = [];
  for (const group of groups) {
    const parent = all.length;
    all.push({ parent: null, how: group.how, site: group.site, amount: group.total, group });
    if (group.parts.length > 1) all.push(...group.parts.map((part) => ({ parent, ...part })));
  }
  return all;
}

/** @param {"direct" | "indirect"} kind */
function groupFigure(kind) {
  return (/** @type {number} */ row) => {
    const { group } = rows[row];
    return group && number(kind, group[kind][0], "bytes");
  };
}

/**
 * The processes that have most of it.
 * @param {LeakGroup} group
 */
function whose({ pids, morePids }) {
  if (data.graphs.views[leakView.value].processes < 2) return null;
  const links = pids.flatMap(([pid], at) => [at > 0 && ", ", pidLink(pid)]);
  const title = pids.map(([pid, bytes]) => `${format.bytes(bytes)} in ${pid}`).join(", ");
  const more = morePids > 0 && ` and ${format.count(morePids)} more`;
  return html("span", { class: "pids", title }, "in pid ", ...links, more);
}

function drawFoot() {
  const { rest, suppressed } = data.graphs.views[leakView.value].leaks;
  fill(byId("leaks-foot"), [
    rest &&
      html(
        "p",
        {},
        `The page leaves out ${format.counted(rest[0], "smaller leak")}: ${amountText(rest[1])}.`,
      ),
    suppressed[1] > 0 && html("p", {}, `${amountText(suppressed)} are leaked, but suppressed.`),
    html("p", {}, ...graphCommand("leaks", leakView.value)),
  ]);
}

function draw() {
  const { verdicts, groups } = data.graphs.views[leakView.value].leaks;
  drawGraphChoice(byId("leaks-graph"), leakView);
  fill(
    byId("verdicts"),
    verdicts.map(({ label, tone, text }) =>
      html(
        "p",
        {},
        html("b", { class: tone }, label[0] + label.slice(1).toLowerCase(), ": "),
        text,
      ),
    ),
  );
  rows = withParts(groups);
  byId("leaks").hidden = rows.length === 0;
  table.load({
    parents: rows.map((row) => row.parent),
    title: data.isInspection ? "What, and how it is leaked" : "Allocated at, and how it is leaked",
    name(row) {
      const call = callOf(rows[row].site);
      const name = functionName(shortName(data.calls.function[call]));
      return [
        html("code", { title: fullName(call) }, name),
        html("span", { class: "target" }, rows[row].how),
      ];
    },
    note(row) {
      const { site, group } = rows[row];
      const more = group?.moreParts
        ? ` · ${format.counted(group.moreParts, "small part")} not listed`
        : "";
      return [
        siteLink(site, callOf(site), false),
        group && whose(group),
        (group?.via ?? "") + more,
      ];
    },
    columns: [
      ["Leaked", "figure", (row) => number("leaked", rows[row].amount[0], "bytes")],
      ["Blocks", "figure", (row) => number("blocks", rows[row].amount[1], "count")],
      ["Direct", "figure", groupFigure("direct"), "Nothing points to these blocks"],
      ["Indirect", "figure", groupFigure("indirect"), "Only leaked blocks point to these"],
    ],
    empty: "",
  });
  if (table.childrenOf(0).length > 0) table.reveal(1);
  table.draw();
  drawFoot();
}

function revealSite() {
  const own = rows.findIndex((row) => row.site === leakingSite.value);
  goTo(byId("leaks-card"));
  if (own < 0) return;
  table.reveal(own);
  table.draw();
  table.focus(own);
}

export function showLeaks() {
  if (data.graphs.views.length === 0) return;
  byId("leaks-card").hidden = false;
  draw();
  leakView.onChange(draw);
  leakingSite.onChange(revealSite);
  range.onChange(drawFoot);
}
