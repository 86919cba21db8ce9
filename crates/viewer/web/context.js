// What every part of the page is given.

import { Palette } from "./colours.js";
import { Units } from "./format.js";
import { keyText } from "./state.js";

/** What no longer means anything once stacks are shaped or turned in another way. */
export const NO_PLACE = { zoom: null, open: null, at: null };

/** For a view that cannot compare: times and lines of two recordings cannot be laid over each other. @param {Answer} answer */
export function currentAlone(answer) {
  return { ...answer, scope: { ...answer.scope, isComparison: false } };
}

export class Page {
  darkMedia = matchMedia("(prefers-color-scheme: dark)");
  /** As the search has last found them. @type {Set<number>} */
  matchingKeys = new Set();

  /** @param {import("./state.js").Address} address @param {Backend} backend @param {Overview} overview */
  constructor(address, backend, overview) {
    this.address = address;
    this.backend = backend;
    this.overview = overview;
  }

  /**
   * @template {keyof Answers} Q
   * @param {Q} question
   * @param {string[]} names The parts of the state that it depends on, besides the query.
   * @param {Record<string, string>} [more]
   */
  ask(question, names, more) {
    return this.backend.ask(question, this.address.question(names, more));
  }

  palette() {
    const theme = this.address.text("theme");
    return new Palette(theme ? theme === "dark" : this.darkMedia.matches);
  }

  /** @param {Answer} answer */
  units({ scope }) {
    return new Units(scope, this.address.isOn("relative"));
  }

  /** Whether the search means a label. @param {Label | null} label */
  isMatch = (label) => label !== null && this.matchingKeys.has(label.key);

  /** @param {Label | null} label */
  isSelected(label) {
    return label !== null && keyText(label.key) === this.address.text("function");
  }

  /**
   * The changes that select a function, and perhaps one place of it.
   * @param {Label | null} label @param {number} [place] @returns {import("./state.js").Changes}
   */
  selecting(label, place) {
    const changes = { function: label && keyText(label.key), at: place === undefined ? null : keyText(place) };
    return this.isSelected(label) ? changes : { ...changes, line: null, address: null };
  }

  /** For a view of one function that is not the selected one. @param {Label} shown */
  savedFunctionNote(shown) {
    const isOther = !this.backend.isLive && this.address.text("function") !== "" && !this.isSelected(shown);
    return isOther ? ["this page has that view only of the function that it was saved with"] : [];
  }

  /** Opens a view of one function, where there is a server to ask. @param {"calls" | "code"} view @param {Label} label */
  open(view, label) {
    if (this.backend.isLive && label.kind !== "thread") this.address.go({ ...this.selecting(label), view });
  }
}
