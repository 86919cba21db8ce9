// The search box, and the list of the functions that match, each with its share.

import { button, make, menu } from "./dom.js";
import { figureCells, figureColumns, nameCell } from "./figures.js";
import { grouped } from "./format.js";
import { Grid } from "./grid.js";
import { matcherOf } from "./matcher.js";

export class Search {
  input = make("input", {
    type: "search",
    placeholder: "Search functions  /",
    "aria-label": "Search functions",
    autocomplete: "off",
    spellcheck: "false",
  });
  #mode;
  #summary = make("p", { role: "status" });
  #place = make("span", { class: "quiet", role: "status" });
  #stepper;
  #grid;
  /** @type {Label[]} */
  #listed = [];
  #page;

  /** @param {import("./context.js").Page} page @param {(direction: number) => string | undefined} stepToMatch */
  constructor(page, stepToMatch) {
    const { address } = (this.#page = page);
    const step = (/** @type {number} */ direction) => (this.#place.textContent = stepToMatch(direction) ?? "");
    this.input.addEventListener("input", () => {
      this.#place.textContent = "";
      // A whole search is one step for Back, rather than each of its letters.
      address[address.text("search") && this.input.value ? "adjust" : "go"]({ search: this.input.value });
    });
    this.input.addEventListener("keydown", (event) => {
      if (event.key === "Enter") step(event.shiftKey ? -1 : 1);
      else if (event.key === "Escape") address.go({ search: null });
      else return;
      event.preventDefault();
    });
    this.#mode = menu(
      "How to match",
      [
        ["", "Contains"],
        ["whole", "Whole name"],
        ["pattern", "Pattern"],
      ],
      (match) => address.go({ match }),
    );
    this.#grid = new Grid("Matching functions", {
      move: (index) => address.adjust(page.selecting(this.#listed[index])),
      activate: (index) => page.open("calls", this.#listed[index]),
    });
    const previous = button("Previous", () => step(-1), { "data-key": "N", title: "Shift+n" });
    this.#stepper = make(
      "div",
      { class: "tools" },
      previous,
      button("Next", () => step(1), { "data-key": "n", title: "n" }),
      this.#place,
    );
    this.tools = make("div", { class: "tools search", role: "search" }, this.input, this.#mode);
    this.element = make("aside", { class: "matches" }, this.#summary, this.#stepper, this.#grid.element);
  }

  showState() {
    const { address } = this.#page;
    if (this.input.value !== address.text("search")) this.input.value = address.text("search");
    this.#mode.value = address.text("match");
  }

  /** @param {Answers["search"]} answer */
  #summarize(answer) {
    const { count, together, rows } = answer;
    if (count === 0) return "No function of the chosen samples matches.";
    const found = count === 1 ? "1 function matches" : `${grouped(count)} functions match`;
    const figure = together
      ? `${count > 1 ? ", together" : ":"} ${this.#page.units(answer).figure(together.total)}`
      : "";
    return `${found}${figure}.${count > rows.length ? ` The largest ${rows.length} are listed.` : ""}`;
  }

  /** Gives the selected function, if it is among the matches. @param {View | null} view `null` hides the list. */
  async update(view) {
    const page = this.#page;
    this.#stepper.hidden = !view?.stepToMatch;
    try {
      this.element.hidden = view === null || matcherOf(page.address.whole()) === null;
      if (this.element.hidden) return null;
      const answer = await page.ask("search", ["search", "match"]);
      const [{ rows }, units, palette] = [answer, page.units(answer), page.palette()];
      const labels = (this.#listed = rows.map((row) => answer.labels[row.label ?? 0]));
      const selected = labels.findIndex((label) => page.isSelected(label));
      this.#summary.textContent = this.#summarize(answer);
      this.#grid.element.hidden = false;
      this.#grid.show({
        columns: [
          figureColumns("Total", units)[0],
          figureColumns("Self", units)[0],
          { title: "Function", width: "minmax(6em, 1fr)" },
        ],
        count: rows.length,
        cells: (index) => [
          figureCells(rows[index].total, units)[0],
          figureCells(rows[index].own, units)[0],
          nameCell(labels[index], palette),
        ],
        selected,
      });
      return selected < 0 ? null : { label: labels[selected], amounts: rows[selected] };
    } catch (error) {
      this.element.hidden = view === null;
      this.#grid.element.hidden = this.#stepper.hidden = true;
      this.#summary.textContent = /** @type {Error} */ (error).message;
      return null;
    }
  }
}
