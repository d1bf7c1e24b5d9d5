// The call tree, the stacks that end in it, and the names of calls and sites.

import { data } from "view/data.js";
import { html } from "view/dom.js";

const nodes = data.tree.call.length;

/** The root, node 0, has no call and is its own parent. */
export const parentOf = new Int32Array(nodes);
/** A node's descendants lie between it and this index. */
export const endOf = new Int32Array(nodes).fill(nodes);
for (let node = 1; node < nodes; node++) {
  let parent = node - 1;
  for (let rise = data.tree.rise[node]; rise > 0; rise--) {
    endOf[parent] = node;
    parent = parentOf[parent];
  }
  parentOf[node] = parent;
}

export const stackCount = data.stacks.step.length;
export const nodeOf = new Int32Array(stackCount);
/** The first stack that ends at a node or a later one. */
export const firstStackOf = new Int32Array(nodes + 1).fill(stackCount);
/** @type {number[][]} */
export const stacksOfSite = data.sites.map(() => []);
for (let stack = 0, node = 0, filled = 0; stack < stackCount; stack++) {
  node += data.stacks.step[stack];
  nodeOf[stack] = node;
  while (filled <= node) firstStackOf[filled++] = stack;
  stacksOfSite[data.stacks.site[stack]].push(stack);
}

/**
 * Innermost first.
 * @param {number} stack
 */
export function callsOf(stack) {
  const calls = [];
  for (let node = nodeOf[stack]; node !== 0; node = parentOf[node]) {
    calls.push(data.tree.call[node]);
  }
  return calls;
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
  const { calls } = data.sites[site];
  return calls[calls.length - 1];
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
