// Scales and axes for the charts.

import { columns, data } from "view/data.js";
import { svg } from "view/dom.js";
import * as format from "view/format.js";

export const START = data.edges[0];
export const END = data.edges[columns];

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.min(high, Math.max(low, value));
}

/** @param {number} time */
export function columnOf(time) {
  const passed = data.edges.findLastIndex((edge) => edge <= time);
  return clamp(passed, 0, columns - 1);
}

/** Maps the run's time to the pixels from `near` to `far`. */
export class TimeScale {
  /**
   * @param {number} near
   * @param {number} far
   */
  constructor(near, far) {
    this.near = near;
    this.far = far;
  }

  /** @param {number} time */
  at(time) {
    const share = clamp((time - START) / (END - START), 0, 1);
    return Math.round(100 * (this.near + share * (this.far - this.near))) / 100;
  }

  /** @param {number} index */
  edge(index) {
    return this.at(data.edges[index]);
  }

  /** @param {number} pixel */
  column(pixel) {
    return columnOf(START + ((pixel - this.near) / (this.far - this.near)) * (END - START));
  }

  /**
   * Round times.
   * @param {number} spacing The fewest pixels between two.
   */
  ticks(spacing) {
    const least = ((END - START) * spacing) / Math.max(spacing, Math.abs(this.far - this.near));
    const small = [1e-4, 1e-3, 0.01, 0.1, 1].flatMap((unit) => [unit, 2 * unit, 5 * unit]);
    const minutes = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map((steps) => 60 * steps);
    const days = 86_400 * Math.ceil(least / 86_400);
    const step = [...small, 10, 15, 30, ...minutes].find((step) => step >= least) ?? days;
    const ticks = [];
    for (let at = Math.ceil(START / step - 0.05); at * step <= END; at++) ticks.push(at * step);
    return ticks;
  }

  /**
   * Labels for a horizontal axis.
   * @param {number} y
   * @param {number} spacing
   */
  labels(y, spacing) {
    return this.ticks(spacing).map((tick) =>
      svg("text", { x: this.at(tick), y, "text-anchor": "middle" }, format.time(tick)),
    );
  }
}

/**
 * Five round sizes from zero, of which the last is at least `highest`.
 * @param {number} highest
 */
export function byteTicks(highest) {
  const least = Math.max(1, highest / 4);
  const unit = 1024 ** Math.floor(Math.log2(least) / 10);
  const steps = [1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 200];
  const step = [...steps, 256, 384, 512, 768].find((step) => step * unit >= least) ?? 1024;
  return [0, 1, 2, 3, 4].map((at) => at * step * unit);
}

/**
 * As exact as it must be to differ from its neighbours.
 * @param {number} edge
 */
export function edgeTime(edge) {
  const time = data.edges[edge];
  const gaps = [edge - 1, edge + 1].map((other) =>
    Math.abs((data.edges[other] ?? Infinity) - time),
  );
  return format.time(time, Math.min(...gaps));
}

/**
 * With the name of the snapshot that lies there, if one does.
 * @param {number} edge
 */
export function edgeName(edge) {
  const snapshot = data.snapshots.findLast(([, time]) => time === data.edges[edge]);
  return snapshot ? `“${snapshot[0]}” (${edgeTime(edge)})` : edgeTime(edge);
}
