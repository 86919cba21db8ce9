// What is left out or folded: the switches for it, and a chip for each choice that is in force.

import { NO_PLACE } from "./context.js";
import { button, checkbox, make } from "./dom.js";
import { period } from "./format.js";
import { spellings } from "./names.js";
import { keyText, THREAD_CHOICES } from "./state.js";

/** By their names in the address: the switch's text, and the chip's. */
const SWITCHES = {
  "no-recursion": ["Fold recursion", "Recursion folded"],
  "no-inlined": ["Hide inlined frames", "No inlined frames"],
  "no-native": ["Hide native frames", "No native frames"],
  "no-kernel": ["Hide kernel frames", "No kernel frames"],
  relative: ["Shares of what is chosen", "Shares of what is chosen"],
};
const LISTS = {
  pid: "Process",
  tid: "Thread",
  comm: "Threads named",
  focus: "Focus on",
  hide: "Hidden:",
  drop: "Dropped:",
  fold: "Folded:",
};

export class Filters {
  chips = make("div", { class: "chips" });
  #switches;
  /** Of the functions that shape stacks, by key. @type {Map<string, string>} */
  #names = new Map();
  #page;

  /** @param {import("./context.js").Page} page */
  constructor(page) {
    this.#page = page;
    const offered = Object.entries(SWITCHES).filter(([name]) => this.#canChange(name));
    this.#switches = offered.map(([name, [text]]) => checkbox(text, name, (isOn) => this.#change(name, isOn)));
    const list = make("div", { class: "popup" }, ...this.#switches.map(({ element }) => element));
    const menu = (this.menu = make("details", { class: "options" }, make("summary", {}, "Options"), list));
    addEventListener("click", ({ target }) => (menu.open &&= target instanceof Node && menu.contains(target)));
    menu.addEventListener("keydown", ({ key }) => {
      if (key !== "Escape") return;
      menu.open = false;
      menu.querySelector("summary")?.focus();
    });
  }

  /** @param {string} name */
  #canChange(name) {
    return this.#page.backend.isLive || name === "relative";
  }

  /** @param {string} name @param {boolean | string[]} value */
  #change(name, value) {
    const keepsStacks = ["range", ...THREAD_CHOICES, "relative"].includes(name);
    this.#page.address.go({ [name]: value, ...(keepsStacks ? {} : NO_PLACE) });
  }

  /** @param {string} text @param {string} name @param {string[]} rest What stays when it is removed. */
  #chip(text, name, rest) {
    const remove = button("×", () => this.#change(name, rest), { "aria-label": `Remove: ${text}`, title: "Remove" });
    return make("span", { class: "chip", title: text }, make("span", {}, text), this.#canChange(name) ? remove : "");
  }

  /** @param {Answer | null} answer */
  show(answer) {
    const { address, backend, overview } = this.#page;
    for (const label of answer
      ? Object.values(answer.scope.shaping)
          .flat()
          .map((number) => answer.labels[number])
      : []) {
      this.#names.set(keyText(label.key), spellings(label.name).find((name) => name.length <= 40) ?? label.name);
    }
    for (const { input } of this.#switches) input.checked = address.isOn(input.name);
    const range = address.times("range");
    const chips = range ? [this.#chip(period(range), "range", [])] : [];
    // A saved page has only what the flags of its command chose.
    if (!backend.isLive) chips.push(...overview.flags.map((flag) => this.#chip(flag, "", [])));
    for (const [name, words] of Object.entries(LISTS)) {
      const values = address.all(name);
      const textOf = (/** @type {string} */ value) =>
        ["focus", "hide", "drop"].includes(name) ? (this.#names.get(value) ?? "a function") : value;
      chips.push(
        ...values.map((value) =>
          this.#chip(
            `${words} ${textOf(value)}`,
            name,
            values.filter((other) => other !== value),
          ),
        ),
      );
    }
    for (const [name, [, text]] of Object.entries(SWITCHES))
      if (address.isOn(name)) chips.push(this.#chip(text, name, []));
    const titlesOf = (/** @type {Iterable<Element>} */ list) => [...list].map((chip) => chip.textContent).join();
    if (titlesOf(chips) !== titlesOf(this.chips.children)) this.chips.replaceChildren(...chips);
  }
}
