// The flame graph of the trace: its metric, the range of births, and the one site that it may keep.

import { segments } from "view/controls.js";
import { data } from "view/data.js";
import { byId, goTo } from "view/dom.js";
import { ALL_METRICS, ALL_STACKS, figure, METRICS, sum, weights } from "view/figures.js";
import { FlameCard } from "view/flame-card.js";
import { runningSums, weigh } from "view/flame-tree.js";
import * as format from "view/format.js";
import { colour, OTHER, siteName } from "view/names.js";
import { callTree, stackCount, stacksOfSite } from "view/stacks.js";
import { flameSite, range } from "view/state.js";
import { tooltipRow } from "view/tooltip.js";

/** @import { Metric } from "view/data.js" */

/**
 * The metric to open with. It is not always the live bytes, as many programs free nearly
 * everything before they end, and some sites hold nothing for long.
 * @returns {Metric}
 */
function defaultMetric() {
  const stacks = flameSite.value === null ? ALL_STACKS : stacksOfSite[flameSite.value];
  const values = weights(range.value);
  const [live, peak] = [sum(values["live-bytes"], stacks), sum(values["peak-bytes"], stacks)];
  if (live > 0 && (range.value || data.moment.chosen || live >= peak / 2)) return "live-bytes";
  return peak > 0 || range.value ? "peak-bytes" : "allocations";
}

/**
 * @param {Metric} metric
 * @returns {import("view/flame-card.js").Weighing}
 */
function weighing(metric) {
  const [values, site, born] = [weights(range.value)[metric], flameSite.value, range.value];
  const weightOf = (/** @type {number} */ stack) =>
    site === null || data.stacks.site[stack] === site ? values[stack] : 0;
  const bySeries = data.series.map((own) =>
    runningSums(stackCount, (stack) => (data.stacks.site[stack] === own ? weightOf(stack) : 0)),
  );
  /** @type {(stacks: number[], weight: number) => string} */
  const share = (stacks, weight) => format.percent(sum(values, stacks), weight);
  return {
    weightOf,
    // A frame has the colour of the site that has most of its weight, if any does.
    paint(frame) {
      const most = bySeries.findIndex((sums) => weigh(sums, frame.members) > frame.weight * 0.75);
      return {
        class: colour(most < 0 ? OTHER : most),
        style: `--strength:${48 + 4 * (frame.id % 4)}%`,
      };
    },
    total: (stacks, weight) => [figure(metric, born, stacks), ` (${share(stacks, weight)})`],
    rows: (stacks, weight) => [
      tooltipRow(null, METRICS[metric].label, figure(metric, born, stacks)),
      tooltipRow(null, "Share", share(stacks, weight)),
    ],
  };
}

export function showSiteFlame() {
  byId("flame-card").hidden = false;
  let metric = defaultMetric();
  const card = new FlameCard("flame", callTree, weighing(metric));
  const chip = byId("flame-site");
  /** @type {[Metric, string][]} */
  const options = ALL_METRICS.map((it) => [it, METRICS[it].label]);
  const showMetric = segments(byId("flame-metrics"), options, update);
  showMetric(metric);

  /** @param {Metric} choice */
  function update(choice) {
    metric = choice;
    showMetric(metric, range.value ? ALL_METRICS.filter((it) => !METRICS[it].ranged) : []);
    card.show(weighing(metric));
  }

  range.onChange((before) => update(before && range.value ? metric : defaultMetric()));
  chip.addEventListener("click", () => flameSite.set(null));
  flameSite.onChange(() => {
    const site = flameSite.value;
    chip.hidden = site === null;
    update(site === null ? metric : defaultMetric());
    if (site !== null) {
      chip.textContent = `Only ${siteName(site)} ✕`;
      goTo(byId("flame-card"));
    }
    byId("flame").focus({ preventScroll: true });
  });
  document.addEventListener("keydown", (event) => {
    const typing = event.target instanceof HTMLInputElement && event.target.type === "search";
    if (event.key !== "/" || typing) return;
    event.preventDefault();
    byId("flame-search").focus();
  });
}
