// The table of sites: sorted by any column, narrowed by text, and opened for details.

import { pager } from "view/controls.js";
import { data } from "view/data.js";
import { details, leakedBytes } from "view/details.js";
import { button, byId, fill, html, inputById, keepingFocus, onKeys } from "view/dom.js";
import { ALL_METRICS, figure, METRICS } from "view/figures.js";
import * as format from "view/format.js";
import * as names from "view/names.js";
import { number, TILDE } from "view/numbers.js";
import { listedSites } from "view/site-order.js";
import { sparkline } from "view/sparkline.js";
import { stacksOfSite } from "view/stacks.js";
import { leakView, openSite, range } from "view/state.js";

/** @import { Key } from "view/site-order.js" */

const FIRST_ROWS = 10;
const LEADING_ROWS = 4;
const PAGE = 40;

const table = byId("sites");
const search = inputById("site-search");

let order = { key: /** @type {Key} */ ("report"), reversed: false };
/** The first row of the page on show, or `null` while the table has only its leading rows. */
let first = /** @type {number | null} */ (null);

function metrics() {
  return ALL_METRICS.filter((metric) => !range.value || METRICS[metric].ranged);
}

/**
 * @param {Key} key
 * @param {string} label
 */
function header(key, label) {
  const isFigure = key in METRICS;
  const direction = (isFigure || key === "trend") === order.reversed ? "ascending" : "descending";
  const sort = () => {
    order = { key, reversed: order.key === key && !order.reversed };
    restart();
  };
  return html(
    "th",
    { class: isFigure ? "figure" : key, "aria-sort": order.key === key ? direction : undefined },
    button({ id: `sort-${key}`, title: label }, sort, label),
  );
}

/** @param {number} site */
function row(site) {
  const { note, trend, rate } = data.sites[site];
  const call = names.siteCall(site);
  const open = openSite.value === site;
  const leaked = leakedBytes(site);
  const leak =
    leaked > 0 &&
    html(
      "span",
      { class: "bad leak" },
      "leaks ",
      number("leaked", leaked, "bytes"),
      data.graphs.views[leakView.value].processes > 1 && " in all processes",
    );
  const name = html(
    "button",
    { type: "button", id: `site-${site}`, "aria-expanded": open },
    names.swatch(names.seriesOfSite[site]),
    html("code", { title: names.fullName(call) }, names.functionName(names.siteName(site))),
    html("span", { class: "muted where" }, leak, names.place(call), note && ` ${note}`),
  );
  const badge = html("span", { class: `badge ${trend}` }, trend);
  const element = html(
    "tr",
    { class: open ? "site open" : "site" },
    html("td", { class: "number" }, String(data.sites[site].number)),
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

/** @param {number[]} sites */
function onShow(sites) {
  if (first !== null) return sites.slice(first, first + PAGE);
  // The report's order can begin with many tiny growing sites, which must not hide the large ones.
  const isBrief = order.key === "report" && !search.value && sites.length > FIRST_ROWS;
  if (!isBrief) return sites.slice(0, FIRST_ROWS);
  const leading = new Set([...sites.slice(0, LEADING_ROWS), ...data.series, data.lead]);
  for (const site of sites)
    if (leading.size < FIRST_ROWS && leakedBytes(site) > 0) leading.add(site);
  return sites.filter((site) => leading.has(site));
}

/** @param {number} to */
function turn(to) {
  const isFirstTurn = first === null;
  first = to;
  draw();
  if (isFirstTurn) (nameButtons()[FIRST_ROWS] ?? nameButtons()[0]).focus();
}

function draw() {
  const sites = listedSites(search.value, order);
  const page = onShow(sites);
  // A site that another section leads to is shown, whatever the table is narrowed to.
  const open = openSite.value;
  const shown = open === null || page.includes(open) ? page : [open, ...page];
  const headers = [
    header("number", "#"),
    header("name", "Site"),
    header("trend", "Trend"),
    html("th", { class: "history" }, "History"),
    ...metrics().map((metric) => header(metric, METRICS[metric].label)),
  ];
  const none = sites.length === 0 && wideRow(html("p", { class: "empty" }, "No site to show."));
  const body = html("tbody", {}, ...shown.flatMap(row), none);
  const more =
    page.length < sites.length &&
    button({ id: "more-sites", class: "plain" }, () => turn(0), "Show more");
  const pages =
    first === null ? more : pager("sites", { first, size: PAGE, count: sites.length }, turn);
  keepingFocus(byId("sites-card"), () => {
    fill(table, [html("thead", {}, html("tr", {}, ...headers)), body]);
    fill(byId("sites-foot"), [pages]);
  });
  byId("site-count").textContent =
    (page.length < sites.length ? `${page.length} of ` : "") +
    format.counted(sites.length, "site") +
    (range.value ? " with blocks born in the range; trends are of the whole run" : "");
}

function restart() {
  first &&= 0;
  draw();
}

function nameButtons() {
  return [...table.querySelectorAll("button")].filter((it) => it.id.startsWith("site-"));
}

/** @param {number} step */
function moveFocus(step) {
  const buttons = nameButtons();
  const isInDetails = document.activeElement?.closest(".details");
  const from = isInDetails
    ? document.getElementById(`site-${openSite.value}`)
    : document.activeElement;
  buttons[buttons.findIndex((it) => it === from) + step]?.focus();
}

export function showSites() {
  byId("sites-card").hidden = false;
  draw();
  search.addEventListener("input", () => {
    openSite.value = null;
    restart();
  });
  onKeys(search, { ArrowDown: () => nameButtons()[0]?.focus() });
  onKeys(table, {
    ArrowDown: () => moveFocus(1),
    ArrowUp: () => moveFocus(-1),
    Home: () => nameButtons()[0]?.focus(),
    End: () => nameButtons().at(-1)?.focus(),
    Escape: () => openSite.set(null),
  });
  range.onChange((before) => {
    if (!before !== !range.value)
      order = { key: before ? "report" : "live-bytes", reversed: false };
    restart();
  });
  leakView.onChange(draw);
  openSite.onChange((before) => {
    draw();
    const name = document.getElementById(`site-${openSite.value ?? before}`) ?? nameButtons()[0];
    if (openSite.value !== null)
      name?.closest("tr")?.nextElementSibling?.scrollIntoView({ block: "nearest" });
    name?.focus();
  });
}
