// The table of sites: sorted by any column, narrowed by text, and opened for details.

import { data } from "view/data.js";
import { details } from "view/details.js";
import { button, byId, fill, html, inputById, onKeys } from "view/dom.js";
import { ALL_METRICS, figure, METRICS, sum, TILDE, weights } from "view/figures.js";
import * as format from "view/format.js";
import { matcher } from "view/search.js";
import { sparkline } from "view/sparkline.js";
import * as names from "view/names.js";
import { stacksOfSite } from "view/stacks.js";
import { openSite, range } from "view/state.js";

/** @import { Metric } from "view/data.js" */
/** @typedef {Metric | "number" | "name" | "trend"} Key */

const FIRST_ROWS = 10;
const LEADING_ROWS = 4;
const MORE_ROWS = 100;

const table = byId("sites");
const search = inputById("site-search");
const more = byId("more-sites");

/** Unless `reversed`, figures fall and the rest rise. */
let order = { key: /** @type {Key} */ ("trend"), reversed: false };
let limit = FIRST_ROWS;

function metrics() {
  return ALL_METRICS.filter((metric) => !range.value || METRICS[metric].ranged);
}

/**
 * @param {Key} key
 * @returns {(a: number, b: number) => number}
 */
function comparison(key) {
  const { sites } = data;
  if (key === "number") return (a, b) => sites[a].number - sites[b].number;
  if (key === "name") return (a, b) => names.siteName(a).localeCompare(names.siteName(b));
  // The report's order has the growing sites first.
  if (key === "trend") return (a, b) => a - b;
  const values = weights(range.value)[key];
  const sums = stacksOfSite.map((stacks) => sum(values, stacks));
  return (a, b) => sums[b] - sums[a];
}

function chosenSites() {
  const matches = matcher(search.value);
  const values = weights(range.value);
  const named = (/** @type {number} */ call) =>
    !matches || matches(names.fullName(call)) || matches(names.fullPlace(call));
  const hasBlocks = (/** @type {number} */ stack) =>
    !range.value || values["live-count"][stack] > 0 || values["peak-bytes"][stack] > 0;
  const sites = [...data.sites.keys()]
    .filter((site) => data.sites[site].calls.some(named) && stacksOfSite[site].some(hasBlocks))
    .sort(comparison(order.key));
  return order.reversed ? sites.reverse() : sites;
}

/**
 * @param {Key} key
 * @param {string} label
 */
function header(key, label) {
  const isFigure = key in METRICS;
  const direction = isFigure === order.reversed ? "ascending" : "descending";
  const sort = () => {
    order = { key, reversed: order.key === key && !order.reversed };
    draw();
  };
  return html(
    "th",
    { class: isFigure ? "figure" : key, "aria-sort": order.key === key ? direction : undefined },
    button({ id: `sort-${key}` }, sort, label),
  );
}

/** @param {number} site */
function row(site) {
  const { number, note, trend, rate } = data.sites[site];
  const call = names.siteCall(site);
  const open = openSite.value === site;
  const name = html(
    "button",
    { type: "button", id: `site-${site}`, "aria-expanded": open },
    names.swatch(names.seriesOfSite[site]),
    html("code", { title: names.fullName(call) }, names.siteName(site)),
    html("span", { class: "muted" }, names.place(call), note && ` ${note}`),
  );
  const badge = html("span", { class: `badge ${trend}` }, trend);
  const element = html(
    "tr",
    { class: open ? "site open" : "site" },
    html("td", { class: "number" }, String(number)),
    html("td", { class: "name" }, name),
    html("td", { class: "trend" }, badge, rate && ` ${TILDE}${rate}`),
    html("td", { class: "history" }, sparkline(site).picture),
    ...metrics().map((metric) =>
      html("td", { class: "figure" }, figure(metric, range.value, stacksOfSite[site])),
    ),
  );
  element.addEventListener("click", () => openSite.set(open ? null : site));
  return open ? [element, wideRow(details(site))] : [element];
}

/** @param {Node} content */
function wideRow(content) {
  return html("tr", {}, html("td", { class: "wide", colspan: 4 + metrics().length }, content));
}

function draw() {
  const focused = table.contains(document.activeElement) && document.activeElement?.id;
  const sites = chosenSites();
  // The report's order can begin with many tiny growing sites, which must not hide the large ones.
  const brief =
    order.key === "trend" && !search.value && limit === FIRST_ROWS && sites.length > limit;
  const leads = (/** @type {number} */ site, /** @type {number} */ at) =>
    brief ? at < LEADING_ROWS || data.series.includes(site) : at < limit;
  const shown = sites.filter((site, at) => leads(site, at) || site === openSite.value);
  const headers = [
    header("number", "#"),
    header("name", "Site"),
    header("trend", "Trend"),
    html("th", { class: "history" }, "History"),
    ...metrics().map((metric) => header(metric, METRICS[metric].label)),
  ];
  const none = sites.length === 0 && wideRow(html("p", { class: "empty" }, "No site to show."));
  const body = html("tbody");
  fill(body, [...shown.flatMap(row), none]);
  fill(table, [html("thead", {}, html("tr", {}, ...headers)), body]);
  byId("site-count").textContent =
    (shown.length < sites.length ? `${shown.length} of ` : "") +
    format.counted(sites.length, "site") +
    (range.value ? " with blocks born in the range" : "");
  more.hidden = shown.length === sites.length;
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

function nameButtons() {
  return [...table.querySelectorAll("button")].filter((it) => it.id.startsWith("site-"));
}

/** @param {number} step */
function moveFocus(step) {
  const buttons = nameButtons();
  buttons[buttons.findIndex((it) => it === document.activeElement) + step]?.focus();
}

export function showSites() {
  draw();
  search.addEventListener("input", draw);
  more.addEventListener("click", () => {
    const before = new Set(nameButtons().map((name) => name.id));
    limit += MORE_ROWS;
    draw();
    const firstNew = nameButtons().find((name) => !before.has(name.id));
    firstNew?.focus();
  });
  onKeys(table, { ArrowDown: () => moveFocus(1), ArrowUp: () => moveFocus(-1) });
  range.onChange((before) => {
    if (!before !== !range.value) order = { key: before ? "trend" : "live-bytes", reversed: false };
    draw();
  });
  openSite.onChange(() => {
    draw();
    const name = document.getElementById(`site-${openSite.value}`);
    name?.focus();
    name?.closest("tr")?.nextElementSibling?.scrollIntoView({ block: "nearest" });
  });
}
