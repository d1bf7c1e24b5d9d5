// Builds elements. Strings only ever become text nodes or attribute values, never markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, String(value));
  }
  fill(element, children);
  return element;
}

/**
 * Replaces an element's children.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, children) {
  const fragment = new DocumentFragment();
  for (const child of children) if (child) fragment.append(child);
  element.replaceChildren(fragment);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {Attributes} attributes
 * @param {() => void} action
 * @param {Child[]} children
 */
export function button(attributes, action, ...children) {
  const element = html("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", action);
  return element;
}

/**
 * A sentence of the reports, which put commands between backticks.
 * @param {string} text
 */
export function sentence(text) {
  const pieces = text.split(/`([^`]+)`/);
  return pieces.map((piece, at) => (at % 2 === 1 ? html("code", {}, piece) : piece));
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** @param {string} id */
export function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * Redraws a part of the page, and gives the focus back to the control that has the same id.
 * @param {Element} container
 * @param {() => void} redraw
 */
export function keepingFocus(container, redraw) {
  const before = document.activeElement;
  const isInside = container.contains(before);
  redraw();
  if (!isInside || !before || before.isConnected) return;
  const heir = document.getElementById(before.id) ?? container.querySelector("button, [tabindex]");
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * Scrolls to a section, and lets the keyboard go on from there.
 * @param {Element} section
 */
export function goTo(section) {
  section.setAttribute("tabindex", "-1");
  section.scrollIntoView();
  if (section instanceof HTMLElement) section.focus({ preventScroll: true });
}

/**
 * Runs the action that is named after a pressed key. The browser keeps its own shortcuts.
 * @param {HTMLElement} element
 * @param {Record<string, (event: KeyboardEvent) => void>} actions
 */
export function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.key in actions && !event.altKey && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      actions[event.key](event);
    }
  });
}

/**
 * @param {Element} element
 * @param {() => void} action
 */
export function onWidthChange(element, action) {
  let width = element.clientWidth;
  new ResizeObserver(() => {
    if (element.clientWidth !== width) requestAnimationFrame(action);
    width = element.clientWidth;
  }).observe(element);
}
