// The commands that give what the page shows, with its moment, filters and range.

import { columns, data } from "view/data.js";
import { html } from "view/dom.js";

/** @import { Range } from "view/state.js" */

/** @param {Range | null} range */
export function filterOptions(range) {
  const { filters, bounds } = data.commands;
  const [after, before] = [bounds[range?.from ?? 0], bounds[range?.to ?? columns]];
  return (
    filters + (after ? ` --born-after ${after}` : "") + (before ? ` --born-before ${before}` : "")
  );
}

/**
 * @param {string} name
 * @param {{ site?: number, at?: string, range: Range | null }} choices
 */
export function command(name, { site, at = data.commands.at, range }) {
  const subject = data.commands.trace + (site ? ` ${site}` : "");
  return commandLine(`${name} ${subject}${at}${filterOptions(range)}`);
}

/** @param {string} words */
export function commandLine(words) {
  return html("code", { class: "command" }, `heaptrace ${words}`);
}
