// Says which heap graph a section shows and how old it is, and offers the others.

import { command } from "view/commands.js";
import { menu } from "view/controls.js";
import { data } from "view/data.js";
import { fill, html, keepingFocus, sentence } from "view/dom.js";
import * as format from "view/format.js";
import { range } from "view/state.js";

const { views, leftOut } = data.graphs;

/** @param {number} view */
export function viewName(view) {
  const { name, snapshot, processes, time } = views[view];
  const when = processes > 1 ? `, around ${format.time(time)}` : "";
  return (snapshot === null ? "" : `“${snapshot}” `) + name + when;
}

/**
 * @param {number[]} some
 * @returns {[number, string][]} The oldest first.
 */
export function viewOptions(some) {
  return some.toSorted((a, b) => views[a].time - views[b].time).map((it) => [it, viewName(it)]);
}

/**
 * @param {HTMLElement} host
 * @param {{ value: number, set: (view: number) => void }} choice
 */
export function drawGraphChoice(host, choice) {
  const { age, caveats } = views[choice.value];
  const options = viewOptions([...views.keys()]);
  const name =
    views.length > 1
      ? html(
          "label",
          {},
          "Graph",
          menu(`${host.id}-menu`, options, choice.value, (it) => choice.set(it)),
        )
      : html("span", {}, `Graph ${viewName(0)},`);
  const more =
    leftOut > 0 && `The page leaves out ${format.counted(leftOut, "more graph")}; --at picks any`;
  const notes = [...caveats, more]
    .filter(Boolean)
    .map((text) => html("li", {}, ...sentence(String(text))));
  const line = html(
    "p",
    { class: "graph-name" },
    name,
    html("span", { class: "age" }, `taken ${age}`),
  );
  const list = notes.length > 0 && html("ul", { class: "caveats muted" }, ...notes);
  keepingFocus(host, () => fill(host, [line, list]));
}

/**
 * The command that gives a section's figures. Only it can narrow a graph to a range of births.
 * @param {string} name
 * @param {number} view
 * @param {number} [site]
 */
export function graphCommand(name, view, site) {
  const lead = range.value && "This section ignores the chosen range. For that, run ";
  return [lead, command(name, { site, at: views[view].at, range: range.value })];
}
