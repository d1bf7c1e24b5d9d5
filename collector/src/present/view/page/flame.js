// Draws a flame tree, and follows the pointer and the keys over it.

import { data } from "view/data.js";
import { button, fill, html, onKeys, onWidthChange } from "view/dom.js";
import { fullPlace, functionName, scopes, shortName } from "view/names.js";
import { hideTooltip, showTooltip } from "view/tooltip.js";

/** @import { Weighing } from "view/flame-card.js" */
/** @import { FlameTree, Frame } from "view/flame-tree.js" */
/** @typedef {{ frame: Frame, left: number, width: number }} Box In shares of the graph's width. */

const ROW = 20;
const LEAST_PIXELS = 3;
const LETTER_PIXELS = 6.7;
/** Zooming in reaches the rows beyond these. */
const MOST_ROWS = 300;
/** So many show below the zoom until the reader asks for more. */
const FIRST_ROWS = 40;

export class Flame {
  #element;
  /** @type {Frame[][]} */
  #rows = [];
  /** @type {Map<Frame, HTMLElement>} */
  #elements = new Map();
  /** @type {WeakMap<EventTarget, Frame>} */
  #frames = new WeakMap();
  /** @type {boolean[] | null} */
  #matches = null;
  #weighing;
  #onZoom;
  #cursor;
  #isWhole = false;
  #more = html("p", { class: "foot" });

  /**
   * @param {HTMLElement} element
   * @param {FlameTree} tree
   * @param {Weighing} weighing
   * @param {() => void} onZoom Also called for each new tree.
   */
  constructor(element, tree, weighing, onZoom) {
    this.#element = element;
    element.after(this.#more);
    this.#onZoom = onZoom;
    this.tree = tree;
    this.#weighing = weighing;
    this.zoomed = this.#cursor = tree.root;
    this.#draw();
    this.#followPointer();
    this.#followKeys();
    onWidthChange(this.#element, () => this.#draw());
  }

  /**
   * Stays zoomed in as far as the new tree has the same frames.
   * @param {FlameTree} tree
   * @param {Weighing} weighing
   */
  show(tree, weighing) {
    let frame = tree.root;
    for (const { id } of pathTo(this.zoomed).slice(1)) {
      const next = tree.children(frame).find((child) => child.id === id);
      if (!next) break;
      frame = next;
    }
    this.tree = tree;
    this.#weighing = weighing;
    this.zoom(frame);
  }

  /** @param {Frame} frame */
  zoom(frame = this.tree.root) {
    this.zoomed = this.#cursor = frame;
    hideTooltip();
    this.#draw();
    this.#onZoom();
  }

  /** @param {boolean[] | null} matches By function. */
  highlight(matches) {
    this.#matches = matches;
    this.#element.classList.toggle("searching", matches !== null);
    for (const [{ id }, element] of this.#elements) {
      element.classList.toggle("match", matches?.[id] === true);
    }
  }

  #layOut() {
    const least = LEAST_PIXELS / Math.max(300, this.#element.clientWidth);
    /** @type {Box[][]} */
    const rows = pathTo(this.zoomed).map((frame) => [{ frame, left: 0, width: 1 }]);
    for (let depth = 0; depth < MOST_ROWS; depth++) {
      const row = rows[rows.length - 1].flatMap(({ frame, left }) => {
        const boxes = [];
        for (const child of this.tree.children(frame)) {
          const width = child.weight / this.zoomed.weight;
          if (width < least) break;
          boxes.push({ frame: child, left, width });
          left += width;
        }
        return boxes;
      });
      if (row.length === 0) break;
      rows.push(row);
    }
    return rows;
  }

  #draw() {
    const rows = this.tree.root.weight > 0 ? this.#layOut() : [];
    const pixels = this.#element.clientWidth;
    const zoomedDepth = pathTo(this.zoomed).length - 1;
    const hidden = this.#isWhole ? 0 : rows.splice(zoomedDepth + FIRST_ROWS).length;
    const more = `Show ${hidden} deeper ${hidden === 1 ? "row" : "rows"}`;
    fill(this.#more, [hidden > 0 && button({ class: "plain" }, () => this.#showWhole(), more)]);
    this.#more.hidden = hidden === 0;
    this.#rows = rows.map((row) => row.map((box) => box.frame));
    this.#elements.clear();
    rows.forEach((row, depth) => {
      for (const { frame, left, width } of row) {
        const name = frame.parent ? shortName(frame.id) : "all";
        const paint = this.#weighing.paint(frame);
        const kinds = [
          paint.class,
          depth < zoomedDepth && "above",
          data.functions.marker[frame.id] && "unknown",
        ];
        const attributes = {
          ...paint,
          role: "treeitem",
          "aria-level": depth + 1,
          "aria-label": name,
          "data-weight": frame.weight,
          class: kinds.filter(Boolean).join(" "),
          style: `top:${depth * ROW}px;left:${100 * left}%;width:${100 * width}%;${paint.style}`,
        };
        const element = html("div", attributes, label(name, width * pixels));
        this.#elements.set(frame, element);
        this.#frames.set(element, frame);
      }
    });
    const none = rows.length === 0 && html("p", { class: "empty" }, "No blocks to show.");
    fill(this.#element, [...this.#elements.values(), none]);
    this.#element.style.height = rows.length ? `${rows.length * ROW}px` : "";
    this.highlight(this.#matches);
    this.#mark(this.#elements.has(this.#cursor) ? this.#cursor : this.zoomed);
  }

  #showWhole() {
    this.#isWhole = true;
    this.#draw();
    this.#element.focus({ preventScroll: true });
  }

  /** @param {Frame} frame */
  #mark(frame) {
    this.#elements.get(this.#cursor)?.removeAttribute("id");
    this.#cursor = frame;
    this.#elements.get(frame)?.setAttribute("id", `${this.#element.id}-cursor`);
  }

  /** @param {Frame} frame */
  #describe(frame) {
    const stacks = this.tree.stacks(frame.members);
    const { callOf } = this.tree.calls;
    const call = callOf[frame.members[0].node];
    const file = frame.parent && data.files[data.calls.file[call]];
    const oneLine = frame.members.every(({ node }) => callOf[node] === call);
    const [name, full] = frame.parent
      ? [shortName(frame.id), data.functions.name[frame.id]]
      : ["all", "all"];
    return [
      html("p", {}, html("code", {}, functionName(name))),
      full !== name && html("p", { class: "muted full-name" }, full),
      file && html("p", { class: "muted" }, oneLine ? fullPlace(call) : file),
      ...this.#weighing.rows(stacks, this.tree.root.weight),
    ];
  }

  #followPointer() {
    /** @type {{ frame: Frame, description: import("view/dom.js").Child[] } | null} */
    let hovered = null;
    this.#element.addEventListener("pointermove", (event) => {
      const frame = event.target && this.#frames.get(event.target);
      if (!frame) return hideTooltip();
      if (hovered?.frame !== frame) hovered = { frame, description: this.#describe(frame) };
      showTooltip(event.clientX, event.clientY, hovered.description);
    });
    this.#element.addEventListener("pointerleave", hideTooltip);
    this.#element.addEventListener("click", (event) => {
      const frame = event.target && this.#frames.get(event.target);
      if (frame) this.zoom(frame);
    });
  }

  /** @param {Frame | null | undefined} frame */
  #moveTo(frame) {
    const element = frame && this.#elements.get(frame);
    if (!element) return;
    this.#mark(frame);
    element.scrollIntoView({ block: "nearest" });
    const { left, bottom } = element.getBoundingClientRect();
    showTooltip(left, bottom, this.#describe(frame));
  }

  #followKeys() {
    const beside = (/** @type {number} */ step) => {
      const row = this.#rows[pathTo(this.#cursor).length - 1] ?? [];
      return row[row.indexOf(this.#cursor) + step];
    };
    const below = () => this.tree.children(this.#cursor).find((it) => this.#elements.has(it));
    const zoomTo = (/** @type {Frame} */ frame) => {
      this.zoom(frame);
      this.#moveTo(frame);
    };
    onKeys(this.#element, {
      ArrowLeft: () => this.#moveTo(beside(-1)),
      ArrowRight: () => this.#moveTo(beside(1)),
      ArrowUp: () => this.#moveTo(this.#cursor.parent),
      ArrowDown: () => this.#moveTo(below()),
      Home: () => this.#moveTo(this.tree.root),
      Enter: () => zoomTo(this.#cursor),
      " ": () => zoomTo(this.#cursor),
      Escape: () => zoomTo(this.tree.root),
    });
    this.#element.addEventListener("focus", () => {
      if (this.#element.matches(":focus-visible")) this.#moveTo(this.#cursor);
    });
    this.#element.addEventListener("blur", hideTooltip);
  }
}

/**
 * A name loses its outer scopes before its end.
 * @param {string} name
 * @param {number} pixels
 */
function label(name, pixels) {
  const room = pixels / LETTER_PIXELS - 1;
  if (room < 3) return null;
  const parts = name.length > room ? scopes(name) : [name];
  while (parts.length > 1 && parts.join("::").length > room) parts.shift();
  return parts.join("::");
}

/**
 * From the root down to a frame.
 * @param {Frame} frame
 */
function pathTo(frame) {
  const path = [frame];
  for (let above = frame.parent; above; above = above.parent) path.push(above);
  return path.reverse();
}
