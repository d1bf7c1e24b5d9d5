// What changed since the baseline: the totals side by side, the sites, the holders and the stacks.

import { commandLine, filterOptions } from "view/commands.js";
import { segments } from "view/controls.js";
import { data } from "view/data.js";
import { showDiffFlame } from "view/diff-flame.js";
import { byId, fill, html, sentence, svg } from "view/dom.js";
import { ALL_METRICS, METRICS } from "view/figures.js";
import * as format from "view/format.js";
import { changeRows } from "view/holder-rows.js";
import { difference, number } from "view/numbers.js";
import { index } from "view/parts.js";
import { siteLink } from "view/site-links.js";
import { flat, TreeTable } from "view/tree-table.js";

/** @import { Change, Comparison } from "view/comparison-data.js" */
/** @import { Metric } from "view/data.js" */

const SIDES = ["Old", "New"];

/** @param {Metric} metric */
function label(metric) {
  return metric === "live-bytes" ? "Live" : METRICS[metric].label;
}

/**
 * The change, the old figure and the new one.
 * @param {Change} change
 * @param {Metric} metric
 */
function figures([sides, [value, margin, isSignificant]], metric) {
  const { unit } = METRICS[metric];
  const both = sides.map((side, at) => number(SIDES[at].toLowerCase(), side[0], unit, side[1]));
  return [difference("change", value, unit, { margin, isSignificant }), ...both];
}

/**
 * Both curves have the same scales.
 * @param {Comparison} comparison
 */
function drawSides({ sides, warnings }) {
  const isSummed =
    index.processes.rows.length > 1 && sides.some((side) => side.moment === "at end");
  const summed =
    "Live at end is summed over the ends of all processes here, so it can exceed the peak";
  const above = data.heading.warnings.filter((text) => text.startsWith("no debug info"));
  const others = warnings.filter((text) => !above.some((it) => text.includes(it)));
  const notes = isSummed ? [summed, ...others] : others;
  const highest = Math.max(...sides.flatMap((side) => side.curve ?? []));
  const longest = Math.max(...sides.map((side) => side.seconds));
  const pictures = sides.map(({ argument, outcome, moment, seconds, momentSeconds, curve }, at) => {
    const width = (100 * seconds) / (longest || 1) / (curve?.length ?? 1);
    const steps = (curve ?? []).map((bytes) => `V${100 - (100 * bytes) / (highest || 1)}h${width}`);
    const then = Math.min(100, (100 * momentSeconds) / (longest || 1));
    const stretched = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true };
    return html(
      "div",
      {},
      html("p", {}, html("b", {}, SIDES[at]), " ", html("code", {}, argument), `, live ${moment}`),
      html("p", { class: "muted" }, outcome),
      curve &&
        svg(
          "svg",
          stretched,
          svg("path", { d: `M0,100${steps.join("")}V100Z` }),
          svg("path", { class: "then", d: `M${then},0V100` }),
        ),
    );
  });
  const scale = `Live bytes up to ${format.bytes(highest)}, over ${format.time(longest)}. A line marks the moment.`;
  fill(byId("sides"), [...pictures, highest > 0 && html("p", { class: "muted scale" }, scale)]);
  fill(
    byId("comparison-warnings"),
    notes.map((text) => html("li", {}, ...sentence(text))),
  );
}

/**
 * @param {Comparison} comparison
 * @param {Metric[]} metrics
 */
function drawTotals({ totals }, metrics) {
  const rows = metrics.map((metric) => {
    const [[[old]], [change]] = totals[metric];
    const percent =
      old > 0 &&
      change !== 0 &&
      `${change > 0 ? "+" : "−"}${format.percent(Math.abs(change), old)}`;
    const [delta, ...both] = figures(totals[metric], metric);
    const cells = [...both, delta, percent].map((cell) => html("td", { class: "figure" }, cell));
    return html("tr", { "data-total": metric }, html("td", {}, label(metric)), ...cells);
  });
  const titles = [...SIDES, "Change", ""].map((title) => html("th", { class: "figure" }, title));
  const head = html("thead", {}, html("tr", {}, html("th"), ...titles));
  fill(byId("compared-totals"), [head, html("tbody", {}, ...rows)]);
}

/**
 * @param {Comparison} comparison
 * @param {Metric} metric
 * @returns {import("view/tree-table.js").Content}
 */
function siteRows({ sites, changed }, metric) {
  const change = (/** @type {(typeof sites)[0]} */ site) => site.changes[metric][1][0];
  const rows = sites.filter(change);
  rows.sort((a, b) => Math.abs(change(b)) - Math.abs(change(a)) || change(b) - change(a));
  const listed =
    rows.length < changed[metric] ? `, of which the page lists ${format.exact(rows.length)}` : "";
  return {
    parents: flat(rows),
    title: `${format.counted(changed[metric], "site")} changed${listed}`,
    name: (row) => [siteLink(rows[row].number, rows[row].call)],
    note(row) {
      const { note, changes } = rows[row];
      return [[!changes[metric][1][2] && "within sampling error", note].filter(Boolean).join("; ")];
    },
    columns: ["Change", ...SIDES].map((title, at) => [
      title,
      "figure",
      (row) => figures(rows[row].changes[metric], metric)[at],
    ]),
    empty: "No site changed in this figure.",
  };
}

/**
 * @param {Comparison} comparison
 * @param {Metric} metric
 * @param {TreeTable} table
 */
function drawHolders(comparison, metric, table) {
  const { holdersAtPeak, holdersMissing, totals } = comparison;
  const holders = (metric === "peak-bytes" && holdersAtPeak) || comparison.holders;
  if (holdersMissing) fill(byId("compared-graphs"), sentence(`Holders are ${holdersMissing}.`));
  if (!holders) return;
  const isEstimate = totals["live-bytes"][0].some((side) => side[1]);
  table.load(changeRows(holders.changes, isEstimate)).draw();
  const { graphs, changes } = holders;
  const more =
    changes.more > 0
      ? ` The page leaves out ${format.counted(changes.more, "smaller change")}.`
      : "";
  byId("compared-graphs").textContent = `Old graph ${graphs[0]}. New graph ${graphs[1]}.${more}`;
}

export function showComparison() {
  const { comparison } = data;
  if (!comparison) return;
  byId("comparison-card").hidden = byId("diff-flame-card").hidden = false;
  const metrics = ALL_METRICS.filter((metric) => metric in comparison.totals);
  drawSides(comparison);
  drawTotals(comparison, metrics);
  const names = comparison.sides.map((side) => side.argument).join(" ");
  fill(byId("comparison-foot"), [commandLine(`diff ${names}${filterOptions(null)}`)]);

  /** @type {Metric[]} */
  const order = ["live-bytes", "peak-bytes", "allocations", "allocated-bytes"];
  const first = order.find((metric) => comparison.changed[metric] > 0) ?? order[0];
  const table = new TreeTable(byId("compared-sites"));
  const holders = new TreeTable(byId("compared-holders"));
  const drawFlame = showDiffFlame(comparison, first);
  /** @type {[Metric, string][]} */
  const options = metrics.map((metric) => [metric, label(metric)]);
  const choose = (/** @type {Metric} */ metric) => {
    shows.forEach((show) => show(metric));
    table.load(siteRows(comparison, metric)).draw();
    drawHolders(comparison, metric, holders);
    drawFlame(metric);
  };
  const hosts = [byId("compared-metrics"), byId("diff-flame-metrics")];
  const shows = hosts.map((host) => segments(host, options, choose));
  choose(first);
}
