// One site in full: its history, sizes, lifetimes and largest stacks.

import { END, START } from "view/axes.js";
import { command } from "view/commands.js";
import { data } from "view/data.js";
import { button, html } from "view/dom.js";
import { figure, METRICS, sum, weights } from "view/figures.js";
import * as format from "view/format.js";
import { placesOf } from "view/holders.js";
import {
  colour,
  fullName,
  fullPlace,
  functionName,
  place,
  seriesOfSite,
  shortName,
  siteCall,
} from "view/names.js";
import { amountText, number, TILDE } from "view/numbers.js";
import { sparkline } from "view/sparkline.js";
import { callTree, stacksOfSite } from "view/stacks.js";
import { flameSite, heldSite, leakingSite, leakView, range } from "view/state.js";

/** @import { Metric, Sparse } from "view/data.js" */
/** @import { Child } from "view/dom.js" */

const STACKS = 5;
const MOST_FRAMES = 10_000;

const leaksByView = data.graphs.views.map((view) => new Map(view.leakedBySite));

/**
 * In the graph whose leaks are on show.
 * @param {number} site
 */
export function leakedBytes(site) {
  return leaksByView[leakView.value]?.get(data.sites[site].number)?.[0] ?? 0;
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
function part(title, ...children) {
  return html("div", {}, html("h3", {}, title), ...children);
}

/**
 * @param {Sparse} classes
 * @param {string[]} labels
 */
function histogram(classes, labels) {
  if (classes.length === 0) return html("p", { class: "muted" }, "None");
  const most = Math.max(...classes.map(([, count]) => count));
  const rows = classes.flatMap(([index, count]) => [
    html("span", {}, labels[index]),
    html("i", { style: `width: ${(100 * count) / most}%` }),
    number("blocks", count, "count"),
  ]);
  return html("div", { class: "histogram" }, ...rows);
}

/** @param {number} call */
function inLibrary(call) {
  return data.functions.library[data.calls.function[call]];
}

/**
 * @param {number} call
 * @param {number} site
 */
function frame(call, site) {
  return html(
    "li",
    { class: siteCall(site) === call ? "own" : inLibrary(call) ? "muted" : undefined },
    html("code", { title: fullName(call) }, functionName(shortName(data.calls.function[call]))),
    html("span", { class: "muted", title: fullPlace(call) }, place(call)),
  );
}

/**
 * Long runs of the standard library's frames are folded until they are asked for.
 * @param {number} stack
 * @param {number} site
 */
function frames(stack, site) {
  /** @type {number[][]} */
  const runs = [];
  for (const call of callTree.callsOf(stack).slice(0, MOST_FRAMES)) {
    const run = runs.at(-1);
    if (run && inLibrary(run[0]) && inLibrary(call)) run.push(call);
    else runs.push([call]);
  }
  const list = html("ol", { class: "frames", tabindex: 0 });
  for (const run of runs) {
    const items = run.map((call) => frame(call, site));
    if (run.length <= 2 || run.includes(siteCall(site))) {
      list.append(...items);
      continue;
    }
    const fold = html("li", { class: "muted" });
    const unfold = () => {
      fold.replaceWith(...items);
      list.focus();
    };
    fold.append(button({ class: "link" }, unfold, `… ${run.length} standard library frames`));
    list.append(fold);
  }
  return list;
}

/** @param {number} site */
function largestStacks(site) {
  const all = weights(range.value);
  const stacks = stacksOfSite[site];
  /** @type {Metric[]} */
  const ranking =
    data.moment.chosen || range.value ? ["live-bytes", "peak-bytes"] : ["peak-bytes", "live-bytes"];
  const metric = ranking.find((metric) => sum(all[metric], stacks) > 0) ?? "allocations";
  const values = all[metric];
  const largest = stacks.toSorted((a, b) => values[b] - values[a]).slice(0, STACKS);
  const total = sum(values, stacks);
  const items = largest.map((stack, at) => {
    const percent = format.percent(values[stack], total);
    const share = html("span", { class: "muted" }, ` ${percent} of the site`);
    const summary = [`${METRICS[metric].label}: `, figure(metric, range.value, [stack]), share];
    const open = at === 0 ? "" : undefined;
    return html("details", { open }, html("summary", {}, ...summary), frames(stack, site));
  });
  const some = `Largest ${STACKS} of ${format.count(stacks.length)} stacks`;
  return part(stacks.length > STACKS ? some : "Stacks", ...items);
}

/** @param {number} site */
function holdersAndLeaks(site) {
  const { number, holders } = data.sites[site];
  const { views } = data.graphs;
  const leaked = leaksByView[leakView.value]?.get(number);
  const isHeld = views.some((_, view) => placesOf(view, number).length > 0);
  const toHolders = button(
    { id: "to-holders", class: "plain" },
    () => heldSite.set(number),
    "Show in the holders",
  );
  const toLeaks = button(
    { id: "to-leaks", class: "plain" },
    () => leakingSite.set(number),
    "Show in the leaks",
  );
  const lines = holders.map((line) =>
    html("p", { class: "holder" }, line.replaceAll(" -> ", " → ")),
  );
  const leak =
    leaked && `${amountText(leaked)} are leaked, in the graph taken ${views[leakView.value].age}.`;
  const links = html("p", { class: "next" }, isHeld && toHolders, leaked && toLeaks);
  const parts = [...lines, leak && html("p", { class: "bad" }, leak), links];
  return (lines.length > 0 || isHeld || leaked) && part("Held by", ...parts);
}

/** @param {number} site */
export function details(site) {
  const { number, sizes, lifetimes } = data.sites[site];
  const { picture, highest } = sparkline(site);
  const times = [START, END].map((time) => html("span", {}, format.time(time)));
  const ends = html("p", { class: "ends muted" }, ...times);
  const toFlame = button(
    { id: "to-flame", class: "plain" },
    () => flameSite.set(site),
    "Show in the flame graph",
  );
  const charts = html(
    "div",
    { class: "charts" },
    holdersAndLeaks(site),
    part(`Live bytes, up to ${TILDE}${format.bytes(highest)}`, picture, ends),
    part("Sizes of all its blocks", histogram(sizes, data.sizeLabels)),
    part("Lifetimes of its freed blocks", histogram(lifetimes, data.lifetimeLabels)),
    html("p", { class: "next" }, toFlame, command("show", { site: number, range: range.value })),
  );
  const classes = `details ${colour(seriesOfSite[site])}`;
  return html("div", { class: classes }, largestStacks(site), charts);
}
