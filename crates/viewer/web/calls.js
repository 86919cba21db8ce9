// The callers and the callees of one function.

import { make } from "./dom.js";
import { figureCells, figureColumns, figureLine, nameCell } from "./figures.js";
import { Grid } from "./grid.js";
import { keyText } from "./state.js";

/** One of the two lists. @param {import("./context.js").Page} page @param {"callers" | "callees"} which @param {string} title */
function neighbourList(page, which, title) {
  /** @type {Label[]} */
  let labels = [];
  const placeOf = (/** @type {Label} */ label) => `${which}:${keyText(label.key)}`;
  const go = (/** @type {number} */ index) => page.address.go({ ...page.selecting(labels[index]), row: null });
  const move = (/** @type {number} */ index) => page.address.adjust({ row: placeOf(labels[index]) });
  const grid = new Grid(title, {
    move,
    activate: (index) => page.backend.isLive && go(index),
    click: (index) => (page.backend.isLive ? go : move)(index),
  });

  /** @param {Answers["calls"]} answer */
  function show(answer) {
    const [rows, units, palette] = [answer[which], page.units(answer), page.palette()];
    const listed = (labels = rows.map((row) => answer.labels[row.label ?? 0]));
    grid.show({
      columns: [...figureColumns("Total", units), { title, width: "minmax(9em, 1fr)" }],
      count: rows.length,
      cells: (index) => [...figureCells(rows[index].total, units), nameCell(listed[index], palette)],
      selected: labels.findIndex((label) => placeOf(label) === page.address.text("row")),
      whenEmpty: which === "callers" ? "No sample has a caller of it." : "No sample has a function that it calls.",
    });
  }
  return { element: grid.element, show };
}

/** @param {import("./context.js").Page} page @returns {View} */
export function callsView(page) {
  const callers = neighbourList(page, "callers", "Called by");
  const callees = neighbourList(page, "callees", "Calls");
  const middle = make("div", { class: "middle" });

  async function update() {
    const answer = await page.ask("calls", ["function"]);
    const label = answer.labels[answer.function.label ?? 0];
    callers.show(answer);
    callees.show(answer);
    middle.replaceChildren(nameCell(label, page.palette()), figureLine(answer.function, label, page.units(answer)));
    middle.append(...page.savedFunctionNote(label).map((note) => make("div", { class: "quiet" }, note)));
    return { answer, selected: { label, amounts: answer.function } };
  }

  const element = make("div", { class: "stacked" }, callers.element, middle, callees.element);
  return { element, tools: make("div", { class: "tools" }), update };
}
