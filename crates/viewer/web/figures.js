// The figures and the name of a function, as cells of a table and as a line of text.

import { make } from "./dom.js";
import { splitName } from "./names.js";

/** @typedef {import("./format.js").Units} Units */

/** A cell with a bar behind its text. @param {string} text @param {number} share From 0 to 1. @param {string} [style] */
export function gauge(text, share, style = "") {
  const element = make("span", { class: `gauge ${style}` }, text);
  element.style.setProperty("--share", `${Math.min(100, 100 * share)}%`);
  return element;
}

/** One that a narrow window does without. @param {string} title @returns {Column} */
export function amountColumn(title) {
  return { title, width: "var(--amount)", style: "number optional" };
}

/** @param {string} title @param {Units} units @param {Column["sort"]} [sort] @returns {Column[]} */
export function figureColumns(title, units, sort) {
  if (!units.scope.isComparison) return [{ title, width: "5.2em", style: "number", sort }, amountColumn("")];
  return [
    { title: `${title} change`, width: "8.8em", style: "number", sort },
    amountColumn("Before"),
    amountColumn("After"),
  ];
}

/** @param {Pair} pair @param {Units} units @returns {(Node | string)[]} */
export function figureCells(pair, units) {
  const amount = (/** @type {number} */ value) => make("span", { class: "quiet" }, units.amount(value));
  if (!units.scope.isComparison)
    return [gauge(units.share(pair[0]), pair[0] / (units.scope.chosen[0] || 1)), amount(pair[0])];
  const style = ["shrank", "quiet", "grew"][Math.sign(units.growth(pair)) + 1];
  const share = Math.abs(pair[0] - pair[1]) / Math.max(1, ...units.scope.chosen);
  return [gauge(units.change(pair), share, style), amount(pair[1]), amount(pair[0])];
}

/** @param {string} colour @param {string} title */
function swatch(colour, title) {
  const element = make("span", { class: "swatch", title });
  element.style.background = colour;
  return element;
}

/** @param {string} colour @param {string} text @param {string} [style] */
export function legendEntry(colour, text, style = "") {
  return make("span", { class: style }, swatch(colour, text), text);
}

/**
 * Where it does not fit, its library and its scopes give way first.
 * @param {Pick<Label, "name" | "library" | "kind">} label @param {import("./colours.js").Palette} palette
 */
export function nameCell({ name, library, kind }, palette) {
  const [scopes, own] = splitName(name);
  const parts = [make("span", { class: "scopes" }, scopes), make("span", { class: "own" }, own)];
  const title = library ? `${name} in ${library}` : name;
  return make(
    "span",
    { class: "name", title },
    swatch(palette.ofKind(kind), kind),
    ...parts,
    make("span", { class: "library" }, library),
  );
}

/** @param {Amounts} amounts @param {Label | null} label @param {Units} units */
export function figureLine({ total, own }, label, units) {
  const figure = (/** @type {string} */ title, /** @type {string} */ text) =>
    make("span", { class: "figure" }, `${title} `, make("b", {}, text));
  const hasOwn = label !== null && !["thread", "blocked", "preempted"].includes(label.kind);
  const self =
    label?.isInlined && own[0] + own[1] === 0
      ? make("span", { class: "figure quiet" }, "inlined: its self counts for the function around it")
      : figure("Self", units.figure(own));
  return make("div", { class: "figures" }, figure("Total", units.figure(total)), " ", hasOwn ? self : "");
}
