// A tree of calls, and the stacks that end in it.

import { data } from "view/data.js";

export class CallTree {
  /**
   * @param {import("view/data.js").Tree} tree
   * @param {number[]} steps For each stack, its node less that of the stack before it.
   */
  constructor({ rise, call }, steps) {
    const nodes = call.length;
    this.callOf = call;
    /** The root, node 0, has no call and is its own parent. */
    this.parentOf = new Int32Array(nodes);
    /** A node's descendants lie between it and this index. */
    this.endOf = new Int32Array(nodes).fill(nodes);
    for (let node = 1; node < nodes; node++) {
      let parent = node - 1;
      for (let levels = rise[node]; levels > 0; levels--) {
        this.endOf[parent] = node;
        parent = this.parentOf[parent];
      }
      this.parentOf[node] = parent;
    }

    this.stackCount = steps.length;
    this.nodeOf = new Int32Array(steps.length);
    /** The first stack that ends at a node or a later one. */
    this.firstStackOf = new Int32Array(nodes + 1).fill(steps.length);
    for (let stack = 0, node = 0, filled = 0; stack < steps.length; stack++) {
      node += steps[stack];
      this.nodeOf[stack] = node;
      while (filled <= node) this.firstStackOf[filled++] = stack;
    }
  }

  /** @param {number} node */
  functionOf(node) {
    return data.calls.function[this.callOf[node]];
  }

  /**
   * Innermost first.
   * @param {number} stack
   */
  callsOf(stack) {
    const calls = [];
    for (let node = this.nodeOf[stack]; node !== 0; node = this.parentOf[node]) {
      calls.push(this.callOf[node]);
    }
    return calls;
  }
}
