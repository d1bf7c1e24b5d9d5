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
 * A call's source file and line, or else its module.
 * @param {number} call
 */
export function fullPlace(call) {
  const line = data.calls.line[call];
  return data.files[data.calls.file[call]] + (line ? `:${line}` : "");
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
export const seriesOfSite = new Uint8Array(data.sites.length).fill(OTHER);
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
