// Names a site by its number, and leads to its row if the table has one.

import { data, hasOnlyGraph } from "view/data.js";
import { button, html } from "view/dom.js";
import { fullName, functionName, place, shortName, siteCall } from "view/names.js";
import { openSite } from "view/state.js";

const rows = new Map(data.sites.map((site, row) => [site.number, row]));

/** @param {number} number */
export function callOf(number) {
  return data.siteCalls[number] ?? siteCall(rows.get(number) ?? 0);
}

/**
 * @param {number | null} number `null` for a site that only a baseline has.
 * @param {number} call
 * @param {boolean} hasName Not if the line above has the name already.
 */
export function siteLink(number, call = callOf(number ?? 0), hasName = true) {
  const row = rows.get(number ?? 0);
  const name = functionName(shortName(data.calls.function[call]));
  const parts = [
    number !== null &&
      html(
        "span",
        { class: hasName ? "muted" : "site-number" },
        `${hasName ? "" : "site "}#${number}`,
      ),
    hasName && html("code", { title: fullName(call) }, name),
    html("span", { class: "muted place" }, place(call)),
  ];
  const attributes = { class: "site-link", "data-site": number ?? undefined };
  if (row === undefined || hasOnlyGraph) return html("span", attributes, ...parts);
  return button(attributes, () => openSite.set(row), ...parts);
}
