// Draws what the resident memory consists of.

import { data } from "view/data.js";
import { byId, fill, html } from "view/dom.js";
import { bytes } from "view/format.js";

const COLOURS = ["series-2", "series-0", "series-1", "series-3", "series-4", "other"];

/** @param {[name: string, bytes: number]} entry */
function label([name, size]) {
  return html("span", {}, html("b", {}, bytes(size)), ` ${name}`);
}

export function showSplit() {
  if (!data.split) return;
  const { headline, parts, lists, caveats } = data.split;
  const bar = parts.map(([name, size], at) =>
    html("div", { class: COLOURS[at], style: `flex-grow: ${size}`, title: name }),
  );
  const keys = parts.map((part, at) =>
    html("div", { class: COLOURS[at] }, html("span", { class: "swatch" }), label(part)),
  );
  const sites = lists.flatMap(([meaning, entries]) => [
    html("p", { class: "muted" }, meaning),
    ...entries.map((entry) => html("div", {}, label(entry))),
  ]);
  const heading = [html("h2", {}, "Resident memory"), html("p", { class: "muted" }, headline)];
  fill(byId("split"), [
    html("div", { class: "title" }, ...heading),
    html("div", { class: "split-bar" }, ...bar),
    html("div", { class: "keys" }, ...keys),
    ...sites,
    ...caveats.map((caveat) => html("p", { class: "muted" }, caveat)),
  ]);
  byId("split").hidden = false;
}
