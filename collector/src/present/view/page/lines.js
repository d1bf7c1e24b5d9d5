// The lines over the timeline: the resident size, and the cgroup's use and limit.

import { data } from "view/data.js";
import { html, svg } from "view/dom.js";
import * as format from "view/format.js";
import { tooltipRow } from "view/tooltip.js";

/** @import { TimeScale } from "view/axes.js" */

/** A limit that is more than so many times the use is not drawn, as it would flatten the rest. */
const MOST_HEADROOM = 10;

const readings = data.cgroup?.readings ?? [];
const used = readings.map((it) => it?.used ?? 0);
const limits = readings.map((it) => it?.limit ?? 0);
const nearLimits = limits.map((limit) => (limit <= MOST_HEADROOM * Math.max(...used) ? limit : 0));

/** Each has a value for each column, which is 0 where it is unknown. */
const LINES = [
  { kind: "resident", name: "resident", values: data.resident },
  { kind: "used", name: "cgroup's use", values: used },
  { kind: "limit", name: "memory limit", values: nearLimits },
].filter(({ values }) => values.some(Boolean));

export const hasLimitLine = nearLimits.some(Boolean);
export const highestLine = Math.max(0, ...LINES.flatMap(({ values }) => values));

/** @param {string} kind */
function sample(kind) {
  return html("i", { class: `dashes ${kind}` });
}

/**
 * @param {TimeScale} x
 * @param {(bytes: number) => number} y
 */
export function drawLines(x, y) {
  return LINES.map(({ kind, values }) => {
    const steps = values.map((bytes, column) => {
      if (bytes === 0) return "";
      const [start, end] = [column, column + 1].map((edge) => `${x.edge(edge)},${y(bytes)}`);
      // A limit changes at once, and a size by degrees.
      if (!values[column - 1]) return `M${start}L${end}`;
      return kind === "limit" ? `L${start}L${end}` : `L${end}`;
    });
    return svg("path", { class: `line-of ${kind}`, d: steps.join("") });
  });
}

/** @param {boolean} hasOwnAxis */
export function lineKeys(hasOwnAxis) {
  const keys = LINES.map(({ kind, name }) =>
    html("span", {}, sample(kind), name + (hasOwnAxis ? " (right axis)" : "")),
  );
  const far = limits.find((limit, column) => limit !== nearLimits[column]);
  return [
    ...keys,
    far !== undefined && html("span", {}, `memory limit: ${format.bytes(far)}, far above`),
  ];
}

/** @param {number} column */
export function lineRows(column) {
  const [resident, reading] = [data.resident[column], readings[column]];
  const rows = [resident > 0 && tooltipRow(sample("resident"), "resident", format.bytes(resident))];
  if (!reading || !data.cgroup) return rows;
  const parts = data.cgroup.partNames.map((name, at) =>
    tooltipRow(sample("none"), name, format.bytes(reading.parts[at])),
  );
  const use = tooltipRow(sample("used"), "cgroup's use", format.bytes(reading.used));
  return [
    ...rows,
    tooltipRow(sample("limit"), "memory limit", format.bytes(reading.limit)),
    use,
    ...parts,
  ];
}
