// The controls that several sections have.

import { button, fill, html } from "view/dom.js";
import * as format from "view/format.js";

/**
 * Radio buttons side by side.
 * @template {string} Value
 * @param {HTMLElement} host
 * @param {[Value, label: string][]} options
 * @param {(value: Value) => void} choose
 * @returns {(chosen: Value, absent?: Value[]) => void} Shows a choice, and hides some others.
 */
export function segments(host, options, choose) {
  const radios = options.map(([value]) => {
    const radio = html("input", { type: "radio", name: host.id, value });
    radio.addEventListener("change", () => choose(value));
    return radio;
  });
  const labels = options.map(([, label], at) => html("label", {}, radios[at], label));
  fill(host, labels);
  return (chosen, absent = []) =>
    options.forEach(([value], at) => {
      radios[at].checked = value === chosen;
      labels[at].hidden = absent.includes(value);
    });
}

/**
 * @param {string} id
 * @param {[value: number, label: string][]} options
 * @param {number} chosen
 * @param {(value: number) => void} choose
 */
export function menu(id, options, chosen, choose) {
  const items = options.map(([value, label]) => html("option", { value }, label));
  const select = html("select", { id }, ...items);
  select.value = String(chosen);
  select.addEventListener("change", () => choose(Number(select.value)));
  return select;
}

/**
 * Turns the pages of a long list. A button that can't go on stays, so that it keeps the focus.
 * @param {string} id
 * @param {{ first: number, size: number, count: number }} page
 * @param {(first: number) => void} turn
 */
export function pager(id, { first, size, count }, turn) {
  if (count <= size) return null;
  const end = Math.min(count, first + size);
  const step = (/** @type {string} */ name, /** @type {number} */ to) => {
    const can = to >= 0 && to < count;
    const attributes = { id: `${id}-${name.toLowerCase()}`, class: "plain", "aria-disabled": !can };
    return button(attributes, () => can && turn(to), name);
  };
  const place = `${format.exact(first + 1)}–${format.exact(end)} of ${format.exact(count)}`;
  const parts = [step("Previous", first - size), html("span", {}, place), step("Next", end)];
  return html("p", { class: "pager muted" }, ...parts);
}
