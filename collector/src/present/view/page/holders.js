// The section on who holds the memory: a graph's tree of holders, its types, or what grew in it.

import { menu, segments } from "view/controls.js";
import { data, hasOnlyGraph } from "view/data.js";
import { button, byId, fill, goTo, html, keepingFocus, sentence } from "view/dom.js";
import * as format from "view/format.js";
import { drawGraphChoice, graphCommand, viewOptions } from "view/graph-choice.js";
import { changeRows, holderRows, typeRows } from "view/holder-rows.js";
import { amountText } from "view/numbers.js";
import { siteLink } from "view/site-links.js";
import { heldSite, holderView, range } from "view/state.js";
import { TreeTable } from "view/tree-table.js";

/** @typedef {"tree" | "types" | "growth"} Mode */

/** The most levels that open by themselves, and the most places of one site that are opened. */
const FIRST_LEVELS = 8;
const PLACES = 8;
const LARGE_SHARE = 0.3;

const { views, absence } = data.graphs;
const table = new TreeTable(byId("holders"));
/** @type {Mode} */
let mode = "tree";
/** @type {number | null} The view that growth is measured from, if the reader has chosen one. */
let since = null;

const showMode = segments(
  byId("holder-modes"),
  [
    ["tree", "Tree"],
    ["types", "Types"],
    ["growth", "What grew"],
  ],
  (/** @type {Mode} */ chosen) => {
    mode = chosen;
    draw();
  },
);

/**
 * The rows of a view that have blocks of a site, with most of them first.
 * @param {number} view
 * @param {number | null} site
 */
export function placesOf(view, site) {
  const { holders } = views[view];
  const bytes = (/** @type {number} */ row) =>
    holders[row].sites.find((it) => it[0] === site)?.[1][0];
  const rows = [...holders.keys()].filter((row) => bytes(row) !== undefined);
  return rows.sort((a, b) => (bytes(b) ?? 0) - (bytes(a) ?? 0));
}

/** Opens the largest holder, and below it each row that has a large share of it. */
function openLargest() {
  const { holders } = views[holderView.value];
  let level = table.childrenOf(null).slice(0, 1);
  const least = level.length > 0 ? holders[level[0]].total[0] * LARGE_SHARE : 0;
  for (let depth = 0; depth < FIRST_LEVELS; depth++) {
    const below = level.map((row) => table.childrenOf(row));
    for (const rows of below) if (rows.length > 0) table.reveal(rows[0]);
    level = below.flat().filter((row) => holders[row].total[0] > least);
  }
}

function loadTree() {
  const site = heldSite.value;
  table.load(holderRows(views[holderView.value], site));
  const places = site === null ? [] : placesOf(holderView.value, site).slice(0, PLACES);
  if (places.length === 0) openLargest();
  places.toReversed().forEach((row) => table.reveal(row, true));
  if (site === null) return [];
  const clear = () => {
    heldSite.set(null);
    table.focus(0);
  };
  const found = places.length > 0 ? "Marked: the blocks of" : "This graph has no holder for";
  return [html("span", {}, found), siteLink(site), button({ class: "plain" }, clear, "Clear")];
}

function growthOptions() {
  return viewOptions(views[holderView.value].growth.map(([view]) => view));
}

function chosenGrowth() {
  const { growth } = views[holderView.value];
  return growth.find(([view]) => view === (since ?? growthOptions()[0][0])) ?? growth[0];
}

function loadGrowth() {
  const [options, [old, changes]] = [growthOptions(), chosenGrowth()];
  table.load(changeRows(changes, data.sampling !== null));
  const choose = (/** @type {number} */ view) => {
    since = view;
    draw();
  };
  const more = changes.more > 0 && `; ${format.counted(changes.more, "smaller change")} left out`;
  return [
    html("label", {}, "since the graph", menu("holders-since", options, old, choose)),
    html("span", { class: "age" }, `taken ${views[old].age}`, more),
  ];
}

function drawFoot() {
  const { leaks, unreached, types } = views[holderView.value];
  const site = mode === "tree" ? (heldSite.value ?? undefined) : undefined;
  const name = mode === "types" ? "report --by type" : "retainers";
  const lines = [
    mode === "growth" && chosenGrowth()[2],
    mode === "tree" && leaks.total[1] > 0 && `Nothing holds ${amountText(leaks.total)}: see Leaks.`,
    mode === "tree" &&
      unreached[1] > 0 &&
      `The graph can't see who holds ${amountText(unreached)}.`,
    mode === "types" &&
      types.rest &&
      `The page leaves out ${format.counted(types.rest[0], "smaller type")}: ${amountText(types.rest[1])}.`,
  ];
  const paragraphs = lines.map((line) => line && html("p", {}, line));
  const command = html("p", {}, ...graphCommand(name, holderView.value, site));
  fill(byId("holders-foot"), [...paragraphs, mode !== "growth" && command]);
}

function draw() {
  const view = views[holderView.value];
  if (mode === "growth" && view.growth.length === 0) mode = "tree";
  showMode(mode, view.growth.length === 0 ? ["growth"] : []);
  drawGraphChoice(byId("holders-graph"), holderView);
  if (mode === "types") table.load(typeRows(view));
  const choices = mode === "tree" ? loadTree() : mode === "growth" ? loadGrowth() : [];
  keepingFocus(byId("holder-choices"), () => fill(byId("holder-choices"), choices));
  table.draw();
  drawFoot();
}

function revealSite() {
  const site = heldSite.value;
  mode = "tree";
  if (site === null) return draw();
  const view = [holderView.value, ...views.keys()].find((it) => placesOf(it, site).length > 0);
  holderView.set(view ?? holderView.value);
  goTo(byId("holders-card"));
  table.focus(placesOf(holderView.value, site)[0]);
}

export function showHolders() {
  if (views.length === 0) {
    byId("no-graph").hidden = data.sites.length === 0;
    fill(byId("no-graph-reason"), sentence(`Leaks and holders are unknown, as ${absence}.`));
    return;
  }
  byId("holders-card").hidden = false;
  if (hasOnlyGraph) byId("leaks-card").before(byId("holders-card"));
  draw();
  holderView.onChange(draw);
  heldSite.onChange(revealSite);
  range.onChange(drawFoot);
}
