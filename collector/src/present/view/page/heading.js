// The top of the page: what ran, the totals, what was not seen, and the choice of theme.

import { data } from "view/data.js";
import { button, byId, fill, html } from "view/dom.js";
import { ALL_STACKS, figure, METRICS, TILDE } from "view/figures.js";
import * as format from "view/format.js";
import { place, siteCall, siteName } from "view/names.js";
import { openSite } from "view/state.js";

/** @import { Child } from "view/dom.js" */

/**
 * @param {string} label
 * @param {Child} value
 * @param {Child[]} note
 */
function tile(label, value, ...note) {
  const parts = [html("dd", { class: "value" }, value), html("dd", { class: "muted" }, ...note)];
  return html("div", { class: "card" }, html("dt", { class: "muted" }, label), ...parts);
}

/** Names the report's first site: the largest that grows, or else the largest. */
function answerTile() {
  if (data.sites.length === 0) return tile("Growing", "Nothing", "no allocation was seen");
  const growing = data.sites.filter((site) => site.trend === "growing").length;
  const name = button({ class: "link" }, () => openSite.set(0), siteName(0));
  /** @param {(string | false)[]} parts */
  const note = (...parts) => parts.filter(Boolean).join(" · ");
  if (growing === 0) {
    const when = data.moment.chosen ? data.moment.name : "at the peak";
    return tile(`Largest ${when}`, name, note(place(siteCall(0)), "no site keeps growing"));
  }
  const rate = TILDE + data.sites[0].rate;
  const others = growing > 1 && `and ${format.counted(growing - 1, "more site")}`;
  const element = tile("Growing", name, note(rate, place(siteCall(0)), others));
  element.classList.add("answer");
  return element;
}

function showTotals() {
  /** @param {import("view/data.js").Metric} metric */
  const total = (metric) => figure(metric, null, ALL_STACKS);
  fill(byId("totals"), [
    answerTile(),
    tile("Peak", total("peak-bytes"), data.peakTime !== null && `at ${format.time(data.peakTime)}`),
    tile(METRICS["live-bytes"].label, total("live-bytes"), "in ", total("live-count"), " blocks"),
    tile("Allocations", total("allocations"), "of ", total("allocated-bytes"), " in all"),
  ]);
}

function showNotices() {
  const { warnings, complete, filters } = data.heading;
  const sampled =
    data.sampling &&
    `One allocation per ${format.roundBytes(data.sampling.bytes)} was sampled. Figures marked ~ are ` +
      "estimates, and their 95% intervals follow in brackets.";
  const notices = [filters && `Filtered: ${filters}.`, sampled, ...warnings].filter(Boolean);
  byId("notices").classList.toggle("grave", !complete);
  byId("notices").append(...notices.map((text) => html("li", {}, text)));
}

function offerThemes() {
  const toggle = byId("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  /** @param {boolean} dark */
  const choose = (dark) => {
    document.documentElement.style.colorScheme = dark ? "dark" : "light";
    toggle.ariaPressed = String(dark);
  };
  choose(system.matches);
  system.addEventListener("change", () => choose(system.matches));
  toggle.addEventListener("click", () => choose(toggle.ariaPressed !== "true"));
}

export function showHeading() {
  const { program, command, outcome, coverage } = data.heading;
  document.title = `${program} · heaptrace`;
  byId("command").textContent = byId("command").title = command;
  byId("outcome").textContent = `${outcome} · ${coverage}`;
  showTotals();
  showNotices();
  offerThemes();
}
