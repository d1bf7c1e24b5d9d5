// The names and colours of calls, sites and series.

import { data } from "view/data.js";
import { html } from "view/dom.js";

/** @param {number} call */
export function fullName(call) {
  return data.functions.name[data.calls.function[call]];
}

/** @param {number} id A function. */
export function shortName(id) {
  return data.functions.short[id] || data.functions.name[id];
}

/**
 * A name's scopes, without the `::` inside template arguments. A closure stays with its function.
 * @param {string} name
 */
export function scopes(name) {
  const parts = [""];
  let depth = 0;
  for (const [piece] of name.matchAll(/operator[<>=-]+|->|::(?![{<])|[^]/g)) {
    if (piece === "<" || piece === "(") depth++;
    if (piece === ">" || piece === ")") depth--;
    if (piece === "::" && depth <= 0) parts.push("");
    else parts[parts.length - 1] += piece;
  }
  return parts;
}

/**
 * Where it lacks room, it loses its scopes before the function's own name.
 * @param {string} name
 */
export function functionName(name) {
  const own = /** @type {string} */ (scopes(name).at(-1));
  const outer = name.slice(0, Math.max(0, name.length - own.length - 2));
  const parts = [
    outer && html("span", { class: "scope" }, outer),
    html("span", {}, name.slice(outer.length)),
  ];
  return html("span", { class: "function" }, ...parts);
}

/**
 * In its module, as the reports write it. It is empty if the call's name has it.
 * @param {number} call
 */
export function address(call) {
  return data.calls.address[call] ? `0x${data.calls.address[call].toString(16)}` : "";
}

/**
 * A call's source file and line, or else its module and address, or what a marker means.
 * @param {number} call
 */
export function fullPlace(call) {
  const line = data.calls.line[call];
  return (
    data.files[data.calls.file[call]] + (line ? `:${line}` : address(call) && `+${address(call)}`)
  );
}

/** @param {number} call */
export function place(call) {
  const full = fullPlace(call);
  return full.slice(full.lastIndexOf("/") + 1);
}

/**
 * The call that names a site.
 * @param {number} site
 */
export function siteCall(site) {
  return /** @type {number} */ (data.sites[site].calls.at(-1));
}

/** @param {number} site */
export function siteName(site) {
  return shortName(data.calls.function[siteCall(site)]);
}

/** The series of the sites that have no colour of their own. */
export const OTHER = data.series.length;
export const seriesOfSite = new Uint8Array(data.sites.length + 1).fill(OTHER);
data.series.forEach((site, series) => (seriesOfSite[site] = series));

/**
 * Two sites in one function are told apart by their lines.
 * @param {number} series
 */
export function seriesName(series) {
  if (series === OTHER) return "other sites";
  const site = data.series[series];
  const twin = data.series.some((other) => other !== site && siteName(other) === siteName(site));
  const line = data.calls.line[siteCall(site)];
  return siteName(site) + (twin ? (line ? `:${line}` : ` #${data.sites[site].number}`) : "");
}

/**
 * The class that gives an element a series' colour.
 * @param {number} series
 */
export function colour(series) {
  return series === OTHER ? "other" : `series-${series}`;
}

/** @param {number} series */
export function swatch(series) {
  return html("i", { class: `swatch ${colour(series)}` });
}
