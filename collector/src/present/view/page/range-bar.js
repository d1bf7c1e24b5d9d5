// Says in words what the chosen range of births holds.

import { between } from "view/axes.js";
import { data } from "view/data.js";
import { button, byId, fill, html } from "view/dom.js";
import { ALL_STACKS, figure } from "view/figures.js";
import { range } from "view/state.js";

const bar = byId("range");

function clear() {
  range.set(null);
  byId("timeline").focus({ preventScroll: true });
}

export function drawRangeBar() {
  const chosen = range.value;
  if (!chosen) return fill(bar, []);
  /** @param {import("view/data.js").Metric} metric */
  const total = (metric) => html("b", {}, figure(metric, chosen, ALL_STACKS));
  /** @param {import("view/data.js").Survivors} survivors */
  const about = ({ blurred }) => (blurred[chosen.from] || blurred[chosen.to] ? "about " : "");
  const sentence = [
    "Born between ",
    html("b", {}, between(chosen.from, chosen.to)),
    ` and still live ${data.moment.name}: ${about(data.live)}`,
    total("live-bytes"),
    " in ",
    total("live-count"),
    " blocks.",
  ];
  if (data.moment.time !== data.peakTime) {
    sentence.push(` At the peak: ${about(data.peak)}`, total("peak-bytes"), ".");
  }
  fill(bar, [html("p", {}, ...sentence), button({ class: "plain" }, clear, "Clear range")]);
}
