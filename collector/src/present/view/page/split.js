// Draws what the resident memory consists of. Its bars have no colours, which mean sites.

import { data } from "view/data.js";
import { byId, fill, html } from "view/dom.js";
import * as format from "view/format.js";
import { bar, number } from "view/numbers.js";
import { siteLink } from "view/site-links.js";
import { flat, TreeTable } from "view/tree-table.js";

/**
 * @param {import("view/data.js").SiteList} list
 * @param {number} at
 */
function siteTable({ meaning, sites, more }, at) {
  const table = html("table", { id: `split-list-${at}`, class: "tree" });
  const rest = more > 0 ? `; the page leaves out ${format.counted(more, "smaller site")}` : "";
  const content = new TreeTable(table).load({
    parents: flat(sites),
    title: meaning[0].toUpperCase() + meaning.slice(1) + rest,
    name: (row) => [siteLink(sites[row][0])],
    columns: [["", "figure", (row) => number("resident", sites[row][1], "bytes", false)]],
    empty: "",
  });
  content.draw();
  return table;
}

export function showSplit() {
  if (!data.split) return;
  const { headline, parts, lists, caveats } = data.split;
  const whole = parts.reduce((sum, [, bytes]) => sum + bytes, 0);
  const rows = parts.flatMap(([name, bytes]) => [
    html("span", {}, name),
    number("part", bytes, "bytes", false),
    bar(bytes, whole),
  ]);
  const heading = [html("h2", {}, "Resident memory"), html("p", { class: "muted" }, headline)];
  fill(byId("split"), [
    html("div", { class: "title" }, ...heading),
    html("div", { class: "parts" }, ...rows),
    ...lists.map(siteTable),
    html("ul", { class: "caveats muted" }, ...caveats.map((caveat) => html("li", {}, caveat))),
  ]);
  byId("split").hidden = false;
}
