// A table whose rows open level by level. It draws one page of each level, however many rows it has.

import { pager } from "view/controls.js";
import { fill, html, keepingFocus, onKeys } from "view/dom.js";

/** @import { Child } from "view/dom.js" */

/**
 * Rows are numbers from 0, and each comes after its parent.
 * @typedef {object} Content
 * @property {(number | null)[]} parents
 * @property {string} title Of the first column.
 * @property {(row: number) => Child[]} name
 * @property {(row: number) => Child[]} [note] A second line, which may have links.
 * @property {[title: string, kind: string, cell: (row: number) => Child, help?: string][]} columns
 * @property {(row: number) => Child} [detail] Shown under the row that was chosen last.
 * @property {(row: number) => string | false} [mark] A class for the row.
 * @property {string} empty What to say if there are no rows.
 */

const PAGE = 10;
const DEEPEST_INDENT = 14;

export class TreeTable {
  #table;
  /** @type {Content} */
  #content = { parents: [], title: "", name: () => [], columns: [], empty: "" };
  /** @type {Map<number | null, number[]>} */
  #children = new Map();
  /** @type {Map<number | null, number>} The first child on show, by parent. */
  #firsts = new Map();
  /** @type {Set<number>} */
  #open = new Set();
  /** @type {number | null} */
  #chosen = null;
  /** @type {number[]} */
  #shown = [];

  /** @param {HTMLElement} table */
  constructor(table) {
    this.#table = table;
    const focused = () => {
      const row = document.activeElement?.closest("tr")?.dataset.row;
      return row === undefined ? this.#chosen : Number(row);
    };
    /** @param {(row: number) => void} action */
    const onRow = (action) => () => action(focused() ?? this.#shown[0]);
    const beside = (/** @type {number} */ step) =>
      onRow((row) => this.focus(this.#shown[this.#shown.indexOf(row) + step]));
    onKeys(table, {
      ArrowDown: beside(1),
      ArrowUp: beside(-1),
      ArrowRight: onRow((row) =>
        this.#isOpen(row) ? this.focus(this.childrenOf(row)[0]) : this.#toggle(row),
      ),
      ArrowLeft: onRow((row) =>
        this.#isOpen(row) ? this.#toggle(row) : this.focus(this.#content.parents[row]),
      ),
      Home: () => this.focus(this.#shown[0]),
      End: () => this.focus(this.#shown.at(-1)),
    });
  }

  /**
   * Starts afresh. Call `draw` next.
   * @param {Content} content
   */
  load(content) {
    this.#content = content;
    this.#children = Map.groupBy(content.parents.keys(), (row) => content.parents[row]);
    [this.#firsts, this.#open, this.#chosen] = [new Map(), new Set(), null];
    return this;
  }

  /** @param {number | null} row */
  childrenOf(row) {
    return this.#children.get(row) ?? [];
  }

  /**
   * Opens the levels above a row, and turns their pages to it.
   * @param {number} row
   * @param {boolean} choose Also shows its detail.
   */
  reveal(row, choose = false) {
    if (choose) this.#chosen = row;
    for (let /** @type {number | null} */ at = row; at !== null; at = this.#content.parents[at]) {
      const parent = this.#content.parents[at];
      const place = this.childrenOf(parent).indexOf(at);
      this.#firsts.set(parent, place - (place % PAGE));
      if (parent !== null) this.#open.add(parent);
    }
  }

  /** @param {number | null | undefined} row */
  focus(row) {
    document.getElementById(`${this.#table.id}-${row}`)?.focus();
  }

  draw() {
    const { title, columns, empty } = this.#content;
    const titles = columns.map(([title, kind, , help]) =>
      html("th", { class: kind, title: help }, title),
    );
    const head = html("tr", {}, html("th", { class: "name" }, title), ...titles);
    const body = html("tbody");
    this.#shown = [];
    fill(body, this.#level(null, 0));
    if (this.#shown.length === 0) fill(body, [this.#wide(html("p", { class: "empty" }, empty), 0)]);
    keepingFocus(this.#table, () => fill(this.#table, [html("thead", {}, head), body]));
  }

  /** @param {number} row */
  #isOpen(row) {
    return this.childrenOf(row).length > 0 ? this.#open.has(row) : this.#chosen === row;
  }

  /** @param {number} row */
  #toggle(row) {
    const opens = !this.#isOpen(row);
    if (opens) this.#open.add(row);
    else this.#open.delete(row);
    this.#chosen = opens ? row : null;
    this.draw();
    this.focus(row);
  }

  /**
   * @param {number | null} parent
   * @param {number} depth
   * @returns {Child[]}
   */
  #level(parent, depth) {
    const [rows, first] = [this.childrenOf(parent), this.#firsts.get(parent) ?? 0];
    const turn = (/** @type {number} */ to) => {
      this.#firsts.set(parent, to);
      this.draw();
    };
    const id = `${this.#table.id}-${parent ?? "top"}`;
    const pages = pager(id, { first, size: PAGE, count: rows.length }, turn);
    const drawn = rows.slice(first, first + PAGE).flatMap((row) => {
      const detail = row === this.#chosen && this.#content.detail?.(row);
      const own = [this.#row(row, depth), detail && this.#wide(detail, depth)];
      return this.#open.has(row) ? [...own, ...this.#level(row, depth + 1)] : own;
    });
    return [...drawn, pages && this.#wide(pages, depth)];
  }

  /**
   * @param {number} row
   * @param {number} depth
   */
  #row(row, depth) {
    const { name, note, columns, detail, mark } = this.#content;
    this.#shown.push(row);
    const isBranch = this.childrenOf(row).length > 0;
    const opens = isBranch || Boolean(detail?.(row));
    const id = `${this.#table.id}-${row}`;
    const kind = isBranch ? "label branch" : "label";
    const label = opens
      ? html("button", { type: "button", id, class: kind, "aria-expanded": this.#isOpen(row) })
      : html("span", { id, class: kind, tabindex: this.#shown.length === 1 ? 0 : -1 });
    fill(label, name(row));
    if (opens) label.addEventListener("click", () => this.#toggle(row));
    const notes = (note?.(row) ?? []).filter(Boolean);
    const second = notes.length > 0 && html("p", { class: "note muted" }, ...notes);
    return html(
      "tr",
      { "data-row": row, "data-depth": depth, class: mark?.(row) || undefined },
      html("td", { class: "name", style: indent(depth) }, label, second),
      ...columns.map(([, kind, cell]) => html("td", { class: kind }, cell(row))),
    );
  }

  /**
   * @param {Node | string} content
   * @param {number} depth
   */
  #wide(content, depth) {
    const colspan = 1 + this.#content.columns.length;
    return html("tr", {}, html("td", { class: "wide", colspan, style: indent(depth) }, content));
  }
}

/** @param {number} depth */
function indent(depth) {
  return `--depth:${Math.min(depth, DEEPEST_INDENT)}`;
}

/**
 * The parents of a list that has no levels.
 * @param {unknown[]} rows
 */
export function flat(rows) {
  return rows.map(() => null);
}
