// The answers at the top of the page.

import { data, hasOnlyGraph } from "view/data.js";
import { button, byId, fill, goTo, html } from "view/dom.js";
import { ALL_STACKS, blocks, figure, METRICS, sum, weights } from "view/figures.js";
import * as format from "view/format.js";
import { functionName, place, siteCall, siteName } from "view/names.js";
import { number, TILDE } from "view/numbers.js";
import { openSite } from "view/state.js";

/** @import { Metric } from "view/data.js" */
/** @import { Child } from "view/dom.js" */

/**
 * @param {{ id: string, class?: string }} marks
 * @param {string} label
 * @param {Child} value
 * @param {Child[]} note
 */
function tile(marks, label, value, ...note) {
  const parts = [html("dd", { class: "value" }, value), html("dd", { class: "muted" }, ...note)];
  const attributes = { id: `tile-${marks.id}`, class: `card ${marks.class ?? ""}` };
  return html("div", attributes, html("dt", { class: "muted" }, label), ...parts);
}

/** @param {Metric} metric */
function total(metric) {
  return figure(metric, null, ALL_STACKS);
}

function leadTile() {
  const { lead, leadReason, sites, moment } = data;
  if (lead === null) return tile({ id: "lead" }, "Growing", "Nothing", "no allocation was seen");
  const link = (/** @type {number} */ site, /** @type {Child} */ name) =>
    button({ class: "link" }, () => openSite.set(site), name);
  const name = link(lead, functionName(siteName(lead)));
  const growing = sites.filter((site) => site.trend === "growing").length;
  const where = place(siteCall(lead));
  if (leadReason === "growing") {
    const others = growing > 1 && `${format.count(growing - 1)} more`;
    const note = [TILDE + sites[lead].rate, where, others].filter(Boolean).join(" · ");
    return tile({ id: "lead", class: "alarming" }, "Growing", name, note);
  }
  // The report's order has the largest growing site first.
  const growth = growing
    ? [link(0, siteName(0)), ` grows, but only to ${TILDE}${format.bytes(sites[0].size)}`]
    : ["no site keeps growing"];
  if (leadReason === "steady") {
    const size = `${TILDE}${format.bytes(sites[lead].size)} that came after start-up · `;
    return tile({ id: "lead" }, "Steady", name, where && `${where} · `, size, ...growth);
  }
  const label = `Largest ${moment.chosen ? moment.name : "at the peak"}`;
  return tile({ id: "lead" }, label, name, where && `${where} · `, ...growth);
}

/** Says why more can be live than the peak has. */
function liveTile() {
  const { isShare, endedEarlier } = data.heading;
  const [live, peak] = [weights(null)["live-bytes"], weights(null)["peak-bytes"]];
  const exceeds = sum(live, ALL_STACKS) > sum(peak, ALL_STACKS);
  const excess = isShare ? "; they had less at the peak" : ", which were never all live at once";
  const why = exceeds ? excess : endedEarlier && ", in the processes that ran last";
  const note = ["in ", ...blocks(null), why || null];
  return tile({ id: "live" }, METRICS["live-bytes"].label, total("live-bytes"), ...note);
}

function leakTile() {
  const view = data.graphs.views.at(0);
  if (!view) return null;
  const { total, verdicts } = view.leaks;
  const isUnsure = verdicts.some((it) => it.tone === "unsure");
  const size = total[1] > 0 ? number("leaked", total[0], "bytes") : isUnsure ? "Unknown" : "None";
  const link = button({ class: "link" }, () => goTo(byId("leaks-card")), size);
  const graphs = view.processes > 1 ? `summed over ${view.processes} processes · graphs` : "graph";
  const whose = `${graphs} taken ${view.age}`;
  const label = total[1] > 0 && isUnsure ? "Leaked, at least" : "Leaked";
  return tile({ id: "leaks", class: total[1] > 0 ? "alarming" : "" }, label, link, whose);
}

/** For a trace that knows no more than what one graph has. */
function graphTiles() {
  const { holders, total } = data.graphs.views[0];
  const largest = holders.at(0);
  const name = button({ class: "link" }, () => goTo(byId("holders-card")), largest?.name ?? "None");
  const holds = largest ? ["holds ", number("holds", largest.total[0], "bytes")] : [];
  const count = ["in ", number("live-count", total[1], "count"), " blocks"];
  return [
    tile({ id: "lead" }, "Largest holder", name, ...holds),
    tile({ id: "live" }, "Heap", number("live-bytes", total[0], "bytes"), ...count),
  ];
}

function runTiles() {
  const peak = data.heading.isShare ? "Share of the peak" : "Peak";
  const when = data.peakTime !== null && `at ${format.time(data.peakTime)}`;
  const inAll = ["of ", total("allocated-bytes"), " in all"];
  return [
    leadTile(),
    tile({ id: "peak" }, peak, total("peak-bytes"), when),
    liveTile(),
    tile({ id: "allocations" }, "Allocations", total("allocations"), ...inAll),
  ];
}

export function showTiles() {
  const [first, ...others] = hasOnlyGraph ? graphTiles() : runTiles();
  fill(byId("totals"), [first, leakTile(), ...others]);
}
