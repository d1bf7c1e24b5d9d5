// The differential flame graph. A stack is as wide as on the side where it is larger, so that what
// has gone still shows, and a frame's colour says how much it grew or shrank.

import { CallTree } from "view/call-tree.js";
import { byId } from "view/dom.js";
import { METRICS, sum } from "view/figures.js";
import { FlameCard } from "view/flame-card.js";
import { runningSums, weigh } from "view/flame-tree.js";
import * as format from "view/format.js";
import { difference, number } from "view/numbers.js";
import { tooltipRow } from "view/tooltip.js";

/** @import { Comparison } from "view/comparison-data.js" */
/** @import { Metric } from "view/data.js" */

/**
 * @param {Comparison} comparison
 * @param {Metric} metric
 * @returns {import("view/flame-card.js").Weighing}
 */
function weighing({ sums, totals }, metric) {
  const [[old, now], { unit }] = [sums[metric], METRICS[metric]];
  const isEstimate = totals[metric][0].some((side) => side[1]);
  const changes = runningSums(old.length, (node) => now[node] - old[node]);
  const change = (/** @type {number[]} */ stacks) =>
    difference("change", sum(now, stacks) - sum(old, stacks), unit, { isEstimate });
  return {
    weightOf: (node) => Math.max(old[node], now[node]),
    paint(frame) {
      const value = weigh(changes, frame.members);
      const strength = value === 0 ? 0 : 15 + Math.round((60 * Math.abs(value)) / frame.weight);
      return {
        class: value > 0 ? "grew" : "shrank",
        style: `--strength:${strength}%`,
        "data-change": value,
      };
    },
    total: (stacks) => [change(stacks)],
    rows: (stacks) => [
      tooltipRow(null, "Old", number("old", sum(old, stacks), unit, isEstimate)),
      tooltipRow(null, "New", number("new", sum(now, stacks), unit, isEstimate)),
      tooltipRow(null, "Change", change(stacks)),
    ],
  };
}

/**
 * @param {Comparison} comparison
 * @param {Metric} first
 * @returns {(metric: Metric) => void} Draws it for another metric.
 */
export function showDiffFlame(comparison, first) {
  const { tree, callsLeftOut } = comparison;
  // Each node has one stack, which may weigh nothing.
  const calls = new CallTree(
    tree,
    tree.call.map((_, node) => Math.min(node, 1)),
  );
  const card = new FlameCard("diff-flame", calls, weighing(comparison, first));
  if (callsLeftOut > 0) {
    byId("diff-flame-help").append(
      ` ${format.counted(callsLeftOut, "small call")} count for their callers.`,
    );
  }
  return (metric) => card.show(weighing(comparison, metric));
}
