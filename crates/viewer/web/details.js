// The foot of the page: the selected function with what can be done with it, the legend, and the same as a command.

import { NO_PLACE } from "./context.js";
import { button, make } from "./dom.js";
import { figureLine, legendEntry, nameCell } from "./figures.js";
import { keyText } from "./state.js";

/** In the order of the legend. @type {Kind[]} */
const EXPLAINED_KINDS = ["native", "inlined", "jit", "interpreted", "kernel", "blocked", "preempted"];

export class Details {
  #figures = make("div");
  #name = make("div", { class: "selected-name" });
  #actions = make("div", { class: "tools" });
  #legend = make("span", { class: "legend" });
  #command = make("code", { class: "command quiet", title: "This gives the same figures" });
  element = make(
    "footer",
    {},
    make("div", { class: "selection" }, make("div", { role: "status" }, this.#figures, this.#name), this.#actions),
    make("div", { class: "small-print" }, this.#legend, this.#command),
  );
  /** @type {Label | null} */
  #label = null;
  #page;

  /** @param {import("./context.js").Page} page */
  constructor(page) {
    const { address } = (this.#page = page);
    /** @param {string} name @param {string} value @param {import("./state.js").Changes} [more] */
    const add = (name, value, more) => address.go({ [name]: address.allAnd(name, value), ...NO_PLACE, ...more });
    /** @type {[text: string, key: string, title: string, action: (label: Label) => void][]} */
    const actions = [
      ["Callers", "c", "Show its callers and callees", (label) => page.open("calls", label)],
      ["Source", "s", "Show its source and instructions", (label) => page.open("code", label)],
      ["Focus", "f", "Keep only the stacks that have it, from it on", (label) => add("focus", keyText(label.key))],
      ["Hide", "h", "Give its time to its callers", (label) => add("hide", keyText(label.key), { function: null })],
      [
        "Drop",
        "d",
        "Leave out the stacks that have it",
        (label) => add("drop", keyText(label.key), { function: null }),
      ],
      [
        "Fold library",
        "l",
        "Show only the calls into its library",
        (label) => label.library && add("fold", label.library),
      ],
    ];
    for (const [text, key, title, action] of page.backend.isLive ? actions : []) {
      this.#actions.append(
        button(text, () => this.#label && action(this.#label), { title: `${title} (${key})`, "data-key": key }),
      );
    }
  }

  /** @param {Shown} shown */
  #legendEntries({ answer, kinds }) {
    const palette = this.#page.palette();
    if (!kinds) return [];
    const changes = [
      legendEntry(palette.ofGrowth(1), "grew"),
      legendEntry(palette.ofGrowth(0), "unchanged, or within noise"),
      legendEntry(palette.ofGrowth(-1), "shrank"),
    ];
    const explained = this.#page.overview.lacksKinds ? [] : EXPLAINED_KINDS.filter((kind) => kinds.has(kind));
    const ofKinds = explained.map((kind) => legendEntry(palette.ofKind(kind), kind === "jit" ? "JIT" : kind));
    return [
      ...(answer.scope.isComparison
        ? [...changes, make("span", {}, "widths are of both recordings together")]
        : ofKinds),
      legendEntry(palette.blur, "too narrow to draw", "thin"),
      ...(this.#page.address.text("search") ? [legendEntry(palette.match, "matches")] : []),
    ];
  }

  /** @param {Shown | null} shown */
  show(shown) {
    const selected = shown?.selected;
    this.#label = selected && selected.label.kind !== "thread" ? selected.label : null;
    for (const action of this.#actions.children) action.setAttribute("aria-disabled", `${this.#label === null}`);
    this.#legend.replaceChildren(...(shown ? this.#legendEntries(shown) : []));
    this.#command.textContent = shown?.answer.scope.command ?? "";
    if (!shown || !selected) {
      this.#figures.replaceChildren();
      this.#name.replaceChildren(make("span", { class: "quiet" }, "No function is selected."));
      return;
    }
    const { label, amounts, where } = selected;
    const figures = figureLine(amounts, label, this.#page.units(shown.answer));
    if (where) figures.append(" ", make("span", { class: "figure quiet" }, `in ${where}`));
    this.#figures.replaceChildren(figures);
    this.#name.replaceChildren(nameCell(label, this.#page.palette()));
  }
}
