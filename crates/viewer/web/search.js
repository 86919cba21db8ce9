// The search box, and the list of the functions that match, each with its share.

import { button, make, menu } from "./dom.js";
import { figureCells, figureColumns, nameCell } from "./figures.js";
import { grouped } from "./format.js";
import { Grid } from "./grid.js";
import { weightOf } from "./tree.js";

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
  #hint = make(
    "p",
    { class: "quiet" },
    "Most of it is in bars that are too narrow to draw. Inverting the graph, or Focus, may gather them.",
  );
  /** @type {Answers["search"] | null} */
  #answer = null;
  /** The step that is asked for. It waits until the matches of all that was typed are drawn. */
  #step = 0;
  /** The text that the answer is for. */
  #found = "";
  #stepper;
  #grid;
  /** @type {Label[]} */
  #listed = [];
  #page;

  /** @param {import("./context.js").Page} page @param {() => void} leave */
  constructor(page, leave) {
    const { address } = (this.#page = page);
    const step = (/** @type {number} */ direction) => {
      this.#step = direction;
      address.onChange();
    };
    this.input.addEventListener("input", () => {
      this.#place.textContent = "";
      // A whole search is one step for Back, rather than each of its letters.
      address[address.text("search") && this.input.value ? "adjust" : "go"]({ search: this.input.value });
    });
    this.input.addEventListener("keydown", (event) => {
      if (event.key === "Enter") step(event.shiftKey ? -1 : 1);
      else if (event.key === "Escape" && this.input.value) address.go({ search: null });
      else if (event.key === "Escape" || event.key === "ArrowDown") leave();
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
    this.element = make("aside", { class: "matches" }, this.#summary, this.#hint, this.#stepper, this.#grid.element);
  }

  showState() {
    const { address } = this.#page;
    if (this.input.value !== address.text("search")) this.input.value = address.text("search");
    this.#mode.value = address.text("match");
  }

  /** @param {Answers["search"]} answer */
  #summarize(answer) {
    const { keys, together, rows } = answer;
    if (keys.length === 0) return "No function of the chosen samples matches.";
    const [found, joint] =
      keys.length === 1 ? ["1 function matches", ":"] : [`${grouped(keys.length)} functions match`, ", together"];
    const figure = together ? `${joint} ${this.#page.units(answer).figure(together.total)}` : "";
    return `${found}${figure}.${keys.length > rows.length ? ` The largest ${rows.length} are listed.` : ""}`;
  }

  /** Finds the matches, which the view then marks. @param {View | null} view `null` for one that searches by itself. */
  async find(view) {
    const page = this.#page;
    this.#stepper.hidden = !view?.stepToMatch;
    this.element.hidden = view === null || page.address.text("search").trim() === "";
    this.#answer = null;
    this.#found = page.address.text("search");
    try {
      if (!this.element.hidden) this.#answer = await page.ask("search", ["search", "match", "inverted", "apart"]);
    } catch (error) {
      this.#stepper.hidden = true;
      this.#summary.textContent = /** @type {Error} */ (error).message;
    }
    page.matchingKeys = new Set(this.#answer?.keys);
  }

  /** Lists them. Gives the selected function, if it is among them. @param {View} view @param {Shown | null} shown */
  show(view, shown) {
    const [page, answer] = [this.#page, this.#answer];
    this.#grid.element.hidden = answer === null;
    this.#hint.hidden = !answer?.rows[0] || (shown?.drawnMatches ?? Infinity) >= weightOf(answer.rows[0]) / 2;
    if (this.#step !== 0 && this.#found === page.address.text("search")) {
      if (answer && shown) this.#place.textContent = view.stepToMatch?.(this.#step, answer.way) ?? "";
      this.#step = 0;
    }
    if (!answer) return null;
    const [{ rows }, units, palette] = [answer, page.units(answer), page.palette()];
    const labels = (this.#listed = rows.map((row) => answer.labels[row.label ?? 0]));
    const selected = labels.findIndex((label) => page.isSelected(label));
    const figures = (/** @type {Row} */ { total, own }) => [figureCells(total, units)[0], figureCells(own, units)[0]];
    this.#summary.textContent = this.#summarize(answer);
    this.#grid.show({
      columns: [
        figureColumns("Total", units)[0],
        figureColumns("Self", units)[0],
        { title: "Function", width: "minmax(6em, 1fr)" },
      ],
      count: rows.length,
      cells: (index) => [...figures(rows[index]), nameCell(labels[index], palette)],
      selected,
    });
    return selected < 0 ? null : { label: labels[selected], amounts: rows[selected] };
  }
}
