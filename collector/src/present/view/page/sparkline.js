// A site's live bytes over the run, stretched to whatever box it is given.

import { columnOf, TimeScale } from "view/axes.js";
import { data } from "view/data.js";
import { svg } from "view/dom.js";
import { sum, weights } from "view/figures.js";
import { colour, seriesOfSite } from "view/names.js";
import { stacksOfSite } from "view/stacks.js";

const x = new TimeScale(0, 10_000);

/** @param {number} site */
export function sparkline(site) {
  const changes = new Map(data.sites[site].changes);
  let live = 0;
  const points = data.edges.map((time, edge) => {
    live += changes.get(edge - 1) ?? 0;
    return { at: x.at(time), bytes: Math.max(0, live) };
  });
  const highs = new Map(data.sites[site].spikes);
  if (data.peakTime !== null) {
    const bytes = sum(weights(null)["peak-bytes"], stacksOfSite[site]);
    const column = columnOf(data.peakTime);
    const known = [highs.get(column) ?? 0, points[column].bytes, points[column + 1].bytes];
    if (bytes > Math.max(...known)) highs.set(column, bytes);
  }
  for (const [column, bytes] of highs) {
    points.push({ at: (x.edge(column) + x.edge(column + 1)) / 2, bytes });
  }
  points.sort((a, b) => a.at - b.at);
  const highest = Math.max(...points.map((point) => point.bytes));
  const y = (/** @type {number} */ bytes) => (100 - (100 * bytes) / (highest || 1)).toFixed(1);
  const line = points.map(({ at, bytes }) => `${at},${y(bytes)}`).join(" ");
  const stretched = { viewBox: "0 0 10000 100", preserveAspectRatio: "none" };
  const picture = svg(
    "svg",
    { class: `sparkline ${colour(seriesOfSite[site])}`, "aria-hidden": true, ...stretched },
    svg("polygon", { points: `0,100 ${line} 10000,100` }),
    svg("polyline", { points: line }),
  );
  return { picture, highest };
}
