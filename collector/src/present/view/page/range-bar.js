// Says in words what the chosen range of births holds, and offers the snapshots as its ends.

import { edgeName, edgeTime } from "view/axes.js";
import { command } from "view/commands.js";
import { menu } from "view/controls.js";
import { columns, data } from "view/data.js";
import { button, byId, fill, html, keepingFocus } from "view/dom.js";
import { ALL_STACKS, blocks, figure } from "view/figures.js";
import { range } from "view/state.js";

/** @import { Metric, Survivors } from "view/data.js" */

const bar = byId("range");
const landmarks = [0, ...data.snapshots.map(([, time]) => data.edges.indexOf(time)), columns];

function clear() {
  range.set(null);
  byId("timeline").focus({ preventScroll: true });
}

function drawBar() {
  const chosen = range.value;
  if (!chosen) return fill(bar, []);
  const total = (/** @type {Metric} */ metric) => html("b", {}, figure(metric, chosen, ALL_STACKS));
  /** @param {Survivors} survivors */
  const about = ({ blurred }) => (blurred[chosen.from] || blurred[chosen.to] ? "about " : "");
  const sentence = [
    "Born between ",
    html("b", {}, `${edgeName(chosen.from)} and ${edgeName(chosen.to)}`),
    ` and still live ${data.moment.name}: ${about(data.live)}`,
    total("live-bytes"),
    " in ",
    ...blocks(chosen),
    ".",
  ];
  if (data.moment.time !== data.peakTime) {
    sentence.push(` At the peak: ${about(data.peak)}`, total("peak-bytes"), ".");
  }
  const words = html("p", {}, ...sentence, html("br"), command("report", { range: chosen }));
  fill(bar, [words, button({ id: "clear-range", class: "plain" }, clear, "Clear range")]);
}

function drawMenus() {
  const { from, to } = range.value ?? { from: 0, to: columns };
  const name = (/** @type {number} */ edge) =>
    edge % columns === 0 ? `the ${edge ? "end" : "start"} (${edgeTime(edge)})` : edgeName(edge);
  /** @type {(chosen: number, fits: (edge: number) => boolean) => [number, string][]} */
  const options = (chosen, fits) =>
    [...new Set([...landmarks, chosen])]
      .filter((edge) => edge >= 0 && fits(edge))
      .sort((a, b) => a - b)
      .map((edge) => [edge, name(edge)]);
  /** @type {(from: number, to: number) => void} */
  const choose = (from, to) => range.set(from === 0 && to === columns ? null : { from, to });
  const first = menu(
    "range-from",
    options(from, (it) => it < to),
    from,
    (it) => choose(it, to),
  );
  const last = menu(
    "range-to",
    options(to, (it) => it > from),
    to,
    (it) => choose(from, it),
  );
  const labels = [html("label", {}, "Born between", first), html("label", {}, "and", last)];
  keepingFocus(byId("range-menus"), () => fill(byId("range-menus"), labels));
}

export function showRange() {
  range.onChange(drawBar);
  if (!landmarks.some((edge) => edge > 0 && edge < columns)) return;
  drawMenus();
  range.onChange(drawMenus);
}
