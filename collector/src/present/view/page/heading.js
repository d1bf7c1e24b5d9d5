// The top of the page: what ran, what was not seen or is left out, and the choice of theme.

import { data } from "view/data.js";
import { byId, html, sentence } from "view/dom.js";
import * as format from "view/format.js";
import { recall, remember } from "view/memory.js";
import { part } from "view/parts.js";

function leftOut() {
  const { sites, stacks, snapshots } = data.leftOut;
  const parts = [
    sites > 0 && `the rows of ${format.counted(sites, "small site")}`,
    stacks > 0 && `the frames of ${format.counted(stacks, "small stack")}`,
    snapshots > 0 && `the marks of ${format.counted(snapshots, "older snapshot")}`,
  ].filter(Boolean);
  const list = new Intl.ListFormat("en").format(parts.map(String));
  return parts.length > 0 && `To stay small, the page leaves out ${list}. The totals are whole.`;
}

function showNotices() {
  const { warnings, isGrave, filters } = data.heading;
  const sampled =
    data.sampling &&
    `One allocation per ${format.roundBytes(data.sampling.bytes)} was sampled. Figures marked ~ are ` +
      "estimates, and their 95% intervals follow in brackets.";
  // The bar at the top names a process that was chosen in the page.
  const filtered = filters && filters !== `pid ${part}` && `Filtered: ${filters}.`;
  const notices = [filtered, sampled, ...warnings, leftOut()].filter(Boolean);
  byId("notices").classList.toggle("grave", isGrave);
  byId("notices").append(...notices.map((text) => html("li", {}, ...sentence(String(text)))));
}

function offerThemes() {
  const toggle = byId("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  /** @param {boolean} dark */
  const choose = (dark) => {
    document.documentElement.style.colorScheme = dark ? "dark" : "light";
    toggle.ariaPressed = String(dark);
  };
  choose((recall("dark") ?? String(system.matches)) === "true");
  system.addEventListener("change", () => choose(system.matches));
  toggle.addEventListener("click", () => {
    choose(toggle.ariaPressed !== "true");
    remember("dark", String(toggle.ariaPressed));
  });
}

export function showHeading() {
  const { program, command, outcome, coverage } = data.heading;
  document.title = `${program} · heaptrace`;
  byId("command").textContent = byId("command").title = command;
  byId("outcome").textContent = `${outcome} · ${coverage}`;
  showNotices();
  offerThemes();
}
