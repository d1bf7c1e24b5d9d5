// The frames of a flame graph: the call tree merged by function, from either end of the stacks.
//
// A frame finds its children only when they are asked for, so the cost follows what is drawn.

import { data } from "view/data.js";
import { OTHER, seriesOfSite } from "view/names.js";
import { endOf, firstStackOf, nodeOf, parentOf, stackCount } from "view/stacks.js";

/**
 * A node of the call tree, and the stacks from `first` up to `end` that reach the frame through it.
 * @typedef {{ node: number, first: number, end: number }} Member
 */

/**
 * @typedef {object} Frame
 * @property {number} id Its function, or -1 for the root.
 * @property {Frame | null} parent
 * @property {number} weight
 * @property {Member[]} members
 * @property {Frame[]} [children]
 */

/** @param {number} node */
function functionOf(node) {
  return data.calls.function[data.tree.call[node]];
}

/** @param {(stack: number) => number} value */
function runningSums(value) {
  const sums = new Float64Array(stackCount + 1);
  for (let stack = 0; stack < stackCount; stack++) sums[stack + 1] = sums[stack] + value(stack);
  return sums;
}

/**
 * @param {Float64Array} sums
 * @param {Member[]} members
 */
function weigh(sums, members) {
  return members.reduce((weight, { first, end }) => weight + sums[end] - sums[first], 0);
}

export class FlameTree {
  /**
   * @param {(stack: number) => number} weightOf
   * @param {{ inverted: boolean, libraries: boolean }} options
   */
  constructor(weightOf, options) {
    this.options = options;
    this.sums = runningSums(weightOf);
    this.seriesSums = Array.from({ length: OTHER }, (_, series) =>
      runningSums((stack) =>
        seriesOfSite[data.stacks.site[stack]] === series ? weightOf(stack) : 0,
      ),
    );
    const members = [{ node: 0, first: 0, end: stackCount }];
    /** @type {Frame} */
    this.root = { id: -1, parent: null, weight: this.sums[stackCount], members };
  }

  /**
   * The heaviest first.
   * @param {Frame} frame
   */
  children(frame) {
    if (frame.children) return frame.children;
    /** @type {Map<number, Frame>} */
    const found = new Map();
    const add = (/** @type {Member} */ member) => {
      const id = functionOf(member.node);
      const child = found.get(id) ?? { id, parent: frame, weight: 0, members: [] };
      child.weight += this.sums[member.end] - this.sums[member.first];
      child.members.push(member);
      found.set(id, child);
    };
    for (const member of frame.members) {
      if (this.options.inverted) this.#callers(member, add);
      else this.#callees(member, add);
    }
    return (frame.children = [...found.values()].sort((a, b) => b.weight - a.weight));
  }

  /** @param {number} node */
  #hides(node) {
    return !this.options.libraries && data.functions.library[functionOf(node)];
  }

  /**
   * @param {Member} member
   * @param {(member: Member) => void} add
   */
  #callees(member, add) {
    for (let node = member.node + 1; node < endOf[member.node];) {
      const [first, end] = [firstStackOf[node], firstStackOf[endOf[node]]];
      const weighs = this.sums[end] > this.sums[first];
      if (weighs && this.#hides(node)) {
        node++;
        continue;
      }
      if (weighs) add({ node, first, end });
      node = endOf[node];
    }
  }

  /**
   * @param {Member} member
   * @param {(member: Member) => void} add
   */
  #callers(member, add) {
    for (let stack = member.first; stack < member.end; stack++) {
      if (this.sums[stack + 1] === this.sums[stack]) continue;
      let node = member.node === 0 ? nodeOf[stack] : parentOf[member.node];
      while (node !== 0 && this.#hides(node)) node = parentOf[node];
      if (node !== 0) add({ node, first: stack, end: stack + 1 });
    }
  }

  /**
   * The series that has most of a frame's weight, if any does.
   * @param {Frame} frame
   */
  series(frame) {
    const most = this.seriesSums.findIndex(
      (sums) => weigh(sums, frame.members) > frame.weight * 0.75,
    );
    return most < 0 ? OTHER : most;
  }

  /**
   * The stacks of these members that have any weight.
   * @param {Member[]} members
   */
  stacks(members) {
    const stacks = [];
    for (const { first, end } of members) {
      for (let at = first; at < end; at++) if (this.sums[at + 1] > this.sums[at]) stacks.push(at);
    }
    return stacks;
  }

  /**
   * The stacks that pass through any of some functions, each once.
   * @param {boolean[]} wanted
   */
  stacksThrough(wanted) {
    const members = [];
    for (let node = 1; node < endOf[0];) {
      const hit = wanted[functionOf(node)];
      if (hit) members.push({ node, first: firstStackOf[node], end: firstStackOf[endOf[node]] });
      node = hit ? endOf[node] : node + 1;
    }
    return this.stacks(members);
  }
}
