// A function's source beside its instructions.

import { currentAlone } from "./context.js";
import { button, checkbox, make } from "./dom.js";
import { gauge, nameCell } from "./figures.js";
import { Grid } from "./grid.js";

/** @typedef {{ place: string, line: SourceLine } | { place: null, heading: string }} SourceRow */

/** What the address knows a line by. @param {[file: number, line: number]} line */
function linePlace([file, line]) {
  return `${file}.${line}`;
}

/** @param {Answers["code"]["files"]} files */
function sourceRows(files) {
  /** @type {SourceRow[]} */
  const rows = [];
  for (const [file, { path, lines }] of files.entries()) {
    rows.push({ place: null, heading: path });
    for (const [index, line] of lines.entries()) {
      if (index > 0 && line[0] > lines[index - 1][0] + 1) rows.push({ place: null, heading: "⋯" });
      rows.push({ place: linePlace([file, line[0]]), line });
    }
  }
  return rows;
}

/** The place of the item with the highest total. -1 without any. @param {(SourceLine | Instruction | null)[]} items */
function hottestOf(items) {
  let hottest = -1;
  for (const [index, item] of items.entries()) {
    if (item && item[3] > (items[hottest]?.[3] ?? -1)) hottest = index;
  }
  return hottest;
}

/** Where to begin: in the function's own file, rather than in one that it has inlined code from. @param {SourceRow[]} rows */
function firstLine(rows) {
  return hottestOf(rows.map((row) => (row.place !== null && row.place.startsWith("0.") ? row.line : null)));
}

/** @param {string} place @param {string} title @param {Scope} scope @returns {Column[]} */
function codeColumns(place, title, { isBytes }) {
  const figure = (/** @type {string} */ title) => ({ title, width: isBytes ? "5.8em" : "4.8em", style: "number" });
  return [
    figure("Self"),
    figure("Total"),
    { title: place, width: place === "Line" ? "3.8em" : "6.5em", style: "number" },
    { title, width: "minmax(34em, 1fr)" },
  ];
}

/** @param {SourceLine | Instruction} item @param {import("./format.js").Units} units @param {Amounts} whole The function's. */
function codeCells([place, text, own, total], units, whole) {
  const shown = (/** @type {number} */ value) => (units.scope.isBytes ? units.amount(value) : units.share(value));
  const figure = (/** @type {number} */ value, /** @type {number} */ most) =>
    value > 0 ? gauge(shown(value), value / (most || value), "heat") : "";
  const code = make("code", { title: text ?? "" }, text ?? "");
  return [
    figure(own, whole.own[0] || whole.total[0]),
    figure(total, whole.total[0]),
    make("span", { class: "quiet" }, `${place}`),
    code,
  ];
}

/** @param {import("./context.js").Page} page @returns {View} */
export function codeView(page) {
  const { address } = page;
  /** @type {{ answer: Answers["code"] | null, rows: SourceRow[], instructions: Instruction[], line: number }} */
  let shown = { answer: null, rows: [], instructions: [], line: -1 };

  /** @param {number} index */
  function moveInSource(index) {
    const step = index < shown.line && index > 0 ? -1 : 1;
    while (shown.rows[index]?.place === null) index += step;
    if (shown.rows[index]) address.adjust({ line: shown.rows[index].place, address: null });
  }

  /** @param {number} index */
  function moveInInstructions(index) {
    const [place, , , , lines] = shown.instructions[index];
    const staysAtLine = lines.map(linePlace).includes(address.text("line"));
    address.adjust({ address: place, ...(staysAtLine ? {} : { line: lines[0] ? linePlace(lines[0]) : "none" }) });
  }

  function stepToHottest() {
    const own = shown.rows.map((row) => (row.place === null ? 0 : row.line[2]));
    const ranked = [...own.keys()].filter((index) => own[index] > 0).sort((a, b) => own[b] - own[a]);
    if (ranked.length > 0) moveInSource(ranked[(ranked.indexOf(shown.line) + 1) % ranked.length]);
  }

  /** @type {Grid} */
  const source = new Grid("Source", { move: moveInSource, activate: () => assembly.element.focus() });
  const assembly = new Grid("Instructions", { move: moveInInstructions, activate: () => source.element.focus() });
  const hottest = button("Hottest", stepToHottest, {
    title: "Go to the line with the most samples of its own, and then to the next (t)",
    "data-key": "t",
  });
  const notes = make("div", { class: "notes quiet" });
  const caption = make("span", { class: "caption" });
  const intel = checkbox("Intel syntax", "intel", (isOn) => address.go({ intel: isOn }));

  async function update() {
    intel.input.checked = address.isOn("intel");
    const answer = await page.ask("code", ["function", "intel"]);
    const { instructions } = answer;
    const rows = answer === shown.answer ? shown.rows : sourceRows(answer.files);
    const wanted = address.text("line");
    const line = wanted ? rows.findIndex((row) => row.place === wanted) : firstLine(rows);
    shown = { answer, rows, instructions, line };
    const alone = currentAlone(answer);
    const units = page.units(alone);
    source.show({
      columns: codeColumns("Line", "Source", units.scope),
      count: rows.length,
      cells(index) {
        const row = rows[index];
        return row.place === null
          ? [make("span", { title: row.heading }, row.heading)]
          : codeCells(row.line, units, answer.function);
      },
      attributes: (index) => ({ class: rows[index].place === null ? "heading" : "" }),
      selected: line,
    });
    const isOfLine = instructions.map((instruction) =>
      instruction[4].some((each) => linePlace(each) === rows[line]?.place),
    );
    const chosen = instructions.findIndex(([place]) => place === address.text("address"));
    assembly.show({
      columns: codeColumns("Address", "Instruction", units.scope),
      count: instructions.length,
      cells: (index) => codeCells(instructions[index], units, answer.function),
      attributes: (index) => ({ class: isOfLine[index] ? "of-line" : "" }),
      selected:
        chosen >= 0
          ? chosen
          : hottestOf(instructions.map((each, index) => (isOfLine[index] || line < 0 ? each : null))),
    });
    source.element.hidden = rows.length === 0;
    assembly.element.hidden = instructions.length === 0;
    intel.element.hidden = instructions.length === 0 || !page.backend.isLive;
    const label = answer.labels[answer.function.label ?? 0];
    notes.replaceChildren(...[...page.savedFunctionNote(label), ...answer.notes].map((note) => make("p", {}, note)));
    caption.replaceChildren(nameCell(label, page.palette()));
    return { answer: alone, selected: { label, amounts: answer.function } };
  }

  const element = make(
    "div",
    { class: "stacked" },
    notes,
    make("div", { class: "beside" }, source.element, assembly.element),
  );
  return { element, tools: make("div", { class: "tools" }, caption, hottest, intel.element), update };
}
