// The frames of a flame graph: the call tree merged by function, from either end of the stacks.
//
// A frame finds its children only when they are asked for, so the cost follows what is drawn.

import { data } from "view/data.js";

/** @import { CallTree } from "view/call-tree.js" */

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

/**
 * @param {number} stackCount
 * @param {(stack: number) => number} value
 */
export function runningSums(stackCount, value) {
  const sums = new Float64Array(stackCount + 1);
  for (let stack = 0; stack < stackCount; stack++) sums[stack + 1] = sums[stack] + value(stack);
  return sums;
}

/**
 * @param {Float64Array} sums
 * @param {Member[]} members
 */
export function weigh(sums, members) {
  return members.reduce((weight, { first, end }) => weight + sums[end] - sums[first], 0);
}

export class FlameTree {
  /**
   * @param {CallTree} calls
   * @param {(stack: number) => number} weightOf
   * @param {{ inverted: boolean, libraries: boolean }} options
   */
  constructor(calls, weightOf, options) {
    const { stackCount } = calls;
    this.calls = calls;
    this.options = options;
    this.sums = runningSums(stackCount, weightOf);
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
      const id = this.calls.functionOf(member.node);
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

  /** @param {number} id A function. */
  hides(id) {
    return !this.options.libraries && data.functions.library[id];
  }

  /** @param {number} node */
  #hides(node) {
    return this.hides(this.calls.functionOf(node));
  }

  /**
   * @param {Member} member
   * @param {(member: Member) => void} add
   */
  #callees(member, add) {
    const { endOf, firstStackOf } = this.calls;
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
    const { nodeOf, parentOf } = this.calls;
    for (let stack = member.first; stack < member.end; stack++) {
      if (this.sums[stack + 1] === this.sums[stack]) continue;
      let node = member.node === 0 ? nodeOf[stack] : parentOf[member.node];
      while (node !== 0 && this.#hides(node)) node = parentOf[node];
      if (node !== 0) add({ node, first: stack, end: stack + 1 });
    }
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
    const { endOf, firstStackOf } = this.calls;
    const members = [];
    for (let node = 1; node < endOf[0];) {
      const hit = wanted[this.calls.functionOf(node)];
      if (hit) members.push({ node, first: firstStackOf[node], end: firstStackOf[endOf[node]] });
      node = hit ? endOf[node] : node + 1;
    }
    return this.stacks(members);
  }
}
