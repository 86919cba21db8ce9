// Makes elements. Text only ever goes into text nodes, so no name can become markup.

/** The page may be inside a picture, where this is not the default. */
const XHTML = "http://www.w3.org/1999/xhtml";

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} [attributes]
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, attributes = {}, ...children) {
  const element = /** @type {HTMLElementTagNameMap[Tag]} */ (document.createElementNS(XHTML, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** @param {string} text @param {() => void} action @param {Record<string, string>} [attributes] */
export function button(text, action, attributes = {}) {
  const element = make("button", { type: "button", ...attributes }, text);
  element.addEventListener("click", action);
  return element;
}

/** @param {string} text @param {string} name @param {(isOn: boolean) => void} action */
export function checkbox(text, name, action) {
  const input = make("input", { type: "checkbox", name, autocomplete: "off" });
  input.addEventListener("change", () => action(input.checked));
  return { input, element: make("label", {}, input, text) };
}

/** @param {string} title @param {[value: string, text: string][]} options @param {(value: string) => void} action */
export function menu(title, options, action) {
  const element = make("select", { "aria-label": title, title, autocomplete: "off" });
  element.append(...options.map(([value, text]) => make("option", { value }, text)));
  element.addEventListener("change", () => action(element.value));
  return element;
}

/**
 * Gives a canvas a size in the page's pixels, clears it, and gives what draws in those.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 */
export function freshContext(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** @param {number} value @param {number} least @param {number} most */
export function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}

/** Whether a key is meant for the browser. @param {KeyboardEvent} event */
export function isBrowserKey(event) {
  return event.ctrlKey || event.metaKey || event.altKey;
}
