// The choices above the flame graph: metric, direction, library frames, one site, and search.

import { data } from "view/data.js";
import { byId, fill, html, inputById } from "view/dom.js";
import { ALL_METRICS, ALL_STACKS, figure, METRICS, sum, weights } from "view/figures.js";
import { Flame } from "view/flame.js";
import { FlameTree } from "view/flame-tree.js";
import * as format from "view/format.js";
import { matcher } from "view/search.js";
import { siteName } from "view/names.js";
import { stacksOfSite } from "view/stacks.js";
import { flameSite, range } from "view/state.js";

/** @import { Metric } from "view/data.js" */

const search = inputById("flame-search");
const inverted = inputById("flame-inverted");
const libraries = inputById("flame-libraries");
const siteChip = byId("flame-site");

/**
 * The metric to open with. It is not always the live bytes, as many programs free nearly
 * everything before they end, and some sites hold nothing for long.
 * @param {number[]} stacks
 * @returns {Metric}
 */
function defaultMetric(stacks) {
  const values = weights(range.value);
  const [live, peak] = [sum(values["live-bytes"], stacks), sum(values["peak-bytes"], stacks)];
  if (live > 0 && (range.value || data.moment.chosen || live >= peak / 2)) return "live-bytes";
  return peak > 0 || range.value ? "peak-bytes" : "allocations";
}

let metric = defaultMetric(ALL_STACKS);

function buildTree() {
  const values = weights(range.value)[metric];
  const site = flameSite.value;
  return new FlameTree(
    (stack) => (site === null || data.stacks.site[stack] === site ? values[stack] : 0),
    { inverted: inverted.checked, libraries: libraries.checked },
  );
}

export function showFlame() {
  let tree = buildTree();
  const flame = new Flame(tree, metric);

  function find() {
    const matches = matcher(search.value);
    const wanted = matches && data.functions.name.map(matches);
    flame.highlight(wanted);
    if (!wanted) return fill(byId("flame-found"), []);
    const stacks = tree.stacksThrough(wanted);
    const share = format.percent(sum(weights(range.value)[metric], stacks), tree.root.weight);
    const found = [figure(metric, range.value, stacks), ` (${share}) match`];
    fill(byId("flame-found"), stacks.length > 0 ? found : ["No match"]);
  }

  const radios = ALL_METRICS.map((choice) => {
    const radio = html("input", { type: "radio", name: "metric", value: choice });
    radio.checked = choice === metric;
    radio.addEventListener("change", () => update(choice));
    byId("flame-metrics").append(html("label", {}, radio, METRICS[choice].label));
    return radio;
  });

  /** @param {Metric} choice */
  function update(choice = metric) {
    metric = choice;
    ALL_METRICS.forEach((it, at) => {
      radios[at].checked = it === metric;
      radios[at].disabled = range.value !== null && !METRICS[it].ranged;
    });
    flame.show((tree = buildTree()), metric);
    find();
  }

  const focus = () => byId("flame").focus({ preventScroll: true });
  search.addEventListener("input", find);
  libraries.addEventListener("change", () => update());
  inverted.addEventListener("change", () => {
    flame.zoom();
    update();
  });
  byId("flame-reset").addEventListener("click", () => {
    flame.zoom();
    focus();
  });
  siteChip.addEventListener("click", () => flameSite.set(null));
  range.onChange((before) => update(before && range.value ? metric : defaultMetric(ALL_STACKS)));
  flameSite.onChange(() => {
    const site = flameSite.value;
    siteChip.hidden = site === null;
    update(site === null ? metric : defaultMetric(stacksOfSite[site]));
    focus();
    if (site === null) return;
    siteChip.textContent = `Only ${siteName(site)} ✕`;
    siteChip.closest("section")?.scrollIntoView();
  });
  document.addEventListener("keydown", (event) => {
    const typing = event.target instanceof HTMLInputElement && event.target.type === "search";
    if (event.key !== "/" || typing) return;
    event.preventDefault();
    search.focus();
  });
}
