// The bar that leads to each section, and says which part of the file is on show.

import { button, byId, fill, goTo, html } from "view/dom.js";
import { recall, remember } from "view/memory.js";
import { hasPart, index, linkTo, part } from "view/parts.js";
import { focusProcess } from "view/processes.js";

function scope() {
  const link = (/** @type {string} */ name, /** @type {string} */ text) =>
    html("a", { id: "other-part", class: "plain", href: linkTo(name) }, text);
  if (part === "all") return [hasPart("baseline") && link("baseline", "Open the baseline")];
  if (part === "baseline")
    return [html("b", {}, "The baseline"), link("all", "Back to the new one")];
  const process = index.processes.rows.find((row) => String(row.pid) === part);
  return [html("b", {}, `Only ${process?.name} (pid ${part})`), link("all", "All processes")];
}

export function showNavigation() {
  const sections = [...document.querySelectorAll("[data-title]:not([hidden])")];
  const links = sections.map((section) =>
    button({ class: "link" }, () => goTo(section), section.getAttribute("data-title")),
  );
  fill(byId("sections"), links);
  fill(byId("scope"), scope());
  byId("scope").classList.toggle("narrowed", part !== "all");

  // The keyboard goes on from where the reader left the last part.
  const previous = recall("previous part");
  remember("previous part", "");
  if (previous && !(part === "all" && focusProcess(previous))) {
    document.getElementById("other-part")?.focus();
  }
}
