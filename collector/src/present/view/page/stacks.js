// The call tree, and the stacks that end in it.

import { data } from "view/data.js";

const nodes = data.tree.call.length;

/** The root, node 0, has no call and is its own parent. */
export const parentOf = new Int32Array(nodes);
/** A node's descendants lie between it and this index. */
export const endOf = new Int32Array(nodes).fill(nodes);
for (let node = 1; node < nodes; node++) {
  let parent = node - 1;
  for (let rise = data.tree.rise[node]; rise > 0; rise--) {
    endOf[parent] = node;
    parent = parentOf[parent];
  }
  parentOf[node] = parent;
}

export const stackCount = data.stacks.step.length;
export const nodeOf = new Int32Array(stackCount);
/** The first stack that ends at a node or a later one. */
export const firstStackOf = new Int32Array(nodes + 1).fill(stackCount);
/** @type {number[][]} */
export const stacksOfSite = data.sites.map(() => []);
for (let stack = 0, node = 0, filled = 0; stack < stackCount; stack++) {
  node += data.stacks.step[stack];
  nodeOf[stack] = node;
  while (filled <= node) firstStackOf[filled++] = stack;
  stacksOfSite[data.stacks.site[stack]].push(stack);
}

/**
 * Innermost first.
 * @param {number} stack
 */
export function callsOf(stack) {
  const calls = [];
  for (let node = nodeOf[stack]; node !== 0; node = parentOf[node]) {
    calls.push(data.tree.call[node]);
  }
  return calls;
}
