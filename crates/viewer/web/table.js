// Self and total, by function, library, file or thread.

import { NO_PLACE } from "./context.js";
import { make, menu } from "./dom.js";
import { amountColumn, figureCells, figureColumns, nameCell } from "./figures.js";
import { grouped } from "./format.js";
import { Grid } from "./grid.js";
import { ALL_THREADS } from "./state.js";

/** @type {[value: string, title: string][]} */
const GROUPS = [
  ["", "Function"],
  ["library", "Library"],
  ["file", "File"],
  ["thread", "Thread"],
];

/** @param {Row} row */
function rowText({ name, tid }) {
  return tid === undefined ? name || "[no source file]" : `${name} (${tid})`;
}

/** A path keeps the name of its file in sight. @param {Row} row */
function plainCell(row) {
  const text = rowText(row);
  const start = row.tid === undefined ? text.lastIndexOf("/") + 1 : 0;
  const parts = [
    make("span", { class: "scopes" }, text.slice(0, start)),
    make("span", { class: "own" }, text.slice(start)),
  ];
  return make("span", { class: "name", title: text }, ...parts);
}

/** @param {import("./context.js").Page} page @returns {View} */
export function tableView(page) {
  const { address, backend } = page;
  /** @type {Pick<Answers["table"], "rows" | "labels">} */
  let shown = { rows: [], labels: [] };
  const labelOf = (/** @type {Row} */ row) => (row.label === undefined ? null : shown.labels[row.label]);

  /** @param {number} index */
  function activate(index) {
    const row = shown.rows[index];
    const label = labelOf(row);
    const everyThread = { view: "flame", ...ALL_THREADS };
    if (!backend.isLive) return;
    if (row.tid !== undefined) address.go({ ...everyThread, tid: `${row.tid}` });
    else if (label?.kind === "thread") address.go({ ...everyThread, comm: label.name });
    else if (label) page.open("calls", label);
    else if (address.text("by") === "library")
      address.go({ fold: address.allAnd("fold", row.name ?? ""), view: "flame", ...NO_PLACE });
  }

  /** @param {number} index */
  function move(index) {
    const row = shown.rows[index];
    address.adjust(labelOf(row) ? page.selecting(labelOf(row)) : { row: rowText(row) });
  }

  const grid = new Grid("Table", { move, activate });
  const savedGroup = new URLSearchParams(page.overview.firstState).get("by");
  const offered = GROUPS.filter(([value]) => backend.isLive || value === "" || value === savedGroup);
  const group = menu(
    "Rows",
    offered.map(([value, title]) => [value, `By ${title.toLowerCase()}`]),
    (by) => address.go({ by, row: null }),
  );
  const caption = make("span", { class: "caption quiet" });

  async function update() {
    const by = (group.value = address.text("by"));
    const answer = (shown = await page.ask("table", ["by", "sort", "search", "match"]));
    const { rows, count } = answer;
    const [units, palette] = [page.units(answer), page.palette()];
    const canSort = backend.isLive || by === "";
    const sort = (/** @type {string} */ order) =>
      canSort ? { isActive: address.text("sort") === order, choose: () => address.go({ sort: order }) } : undefined;
    const hasTotals = by !== "thread";
    // One sample of a heap stands for any number of blocks.
    const hasSamples = !page.overview.heap && !page.overview.lacksSamples;
    const selected = rows.findIndex((row) =>
      labelOf(row) ? page.isSelected(labelOf(row)) : rowText(row) === address.text("row"),
    );
    grid.show({
      columns: [
        ...figureColumns("Self", units, sort("")),
        ...(hasTotals ? figureColumns("Total", units, sort("total")) : []),
        ...(hasSamples ? [amountColumn("Samples")] : []),
        { title: GROUPS.find(([value]) => value === by)?.[1] ?? "", width: "minmax(9em, 1fr)", sort: sort("name") },
      ],
      count: rows.length,
      cells(index) {
        const row = rows[index];
        const label = labelOf(row);
        const samples = hasSamples ? [make("span", { class: "quiet" }, grouped(row.samples))] : [];
        const totals = hasTotals ? figureCells(row.total, units) : [];
        return [
          ...figureCells(row.own, units),
          ...totals,
          ...samples,
          label ? nameCell(label, palette) : plainCell(row),
        ];
      },
      selected,
      whenEmpty: address.text("search") ? "No row matches the search." : "No samples are chosen.",
    });
    caption.textContent =
      count > rows.length ? `The first ${grouped(rows.length)} of ${grouped(count)}; search to see others` : "";
    const label = selected < 0 ? null : labelOf(rows[selected]);
    return { answer, selected: label && { label, amounts: rows[selected] } };
  }

  return { element: grid.element, tools: make("div", { class: "tools" }, group, caption), update };
}
