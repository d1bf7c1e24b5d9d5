// The stacks of the trace, and the site of each.

import { CallTree } from "view/call-tree.js";
import { data } from "view/data.js";

export const callTree = new CallTree(data.tree, data.stacks.step);
export const { stackCount } = callTree;

/** @type {number[][]} */
export const stacksOfSite = data.sites.map(() => []);
data.stacks.site.forEach((site, stack) => stacksOfSite[site]?.push(stack));
