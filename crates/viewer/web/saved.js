// Answers from what a saved page holds: see `page/saved.rs`.

import { decodeAnswer, decodeLabels, remembering } from "./backend.js";
import { SavedChoice } from "./choice.js";
import { matcherOf } from "./matcher.js";

/** As the server sorts. @param {Row[]} rows @param {string | null} order @param {Label[]} labels */
function sortRows(rows, order, labels) {
  const size = (/** @type {Pair} */ pair) => Math.abs(pair[0] - pair[1]);
  const name = (/** @type {Row} */ row) => labels[row.label ?? 0].name;
  const byName = (/** @type {Row} */ a, /** @type {Row} */ b) => Number(name(a) > name(b)) - Number(name(a) < name(b));
  const [first, second] = /** @type {(keyof Amounts)[]} */ (order === "total" ? ["total", "own"] : ["own", "total"]);
  if (order === "name") return rows.sort(byName);
  return rows.sort((a, b) => size(b[first]) - size(a[first]) || size(b[second]) - size(a[second]) || byName(a, b));
}

/** A table is saved whole, so that any search works. @param {Answers["table"]} table @param {URLSearchParams} state */
function searchedTable(table, state) {
  const matcher = matcherOf(state);
  if (!matcher) return table;
  const rows = table.rows.filter((row) => matcher.matches(row.name ?? table.labels[row.label ?? 0].name));
  return { ...table, rows, count: rows.length };
}

/** @param {SavedData} data @returns {Backend} */
export function savedBackend(data) {
  const labels = decodeLabels(data.labels);
  let choice = new SavedChoice(data, labels, null);
  /** @param {keyof Answers} question @param {URLSearchParams} state */
  async function answer(question, state) {
    const isOfFunctions = question === "table" && !state.get("by");
    if (question in data.answers && !isOfFunctions) {
      const saved = decodeAnswer(data.answers[question]);
      return question === "table" ? searchedTable(saved, state) : saved;
    }
    if (choice.wanted !== state.get("part")) choice = new SavedChoice(data, labels, state.get("part"));
    const common = { scope: choice.scope, labels };
    if (question === "flame" || question === "tree")
      return { ...common, root: choice.tree(state.get("inverted") === "1") };
    if (question === "search") return { ...common, ...choice.search(state) };
    if (!isOfFunctions) throw new Error("this page was saved without that view\nhelp: `oxperf view` has them all");
    const rows = sortRows(choice.functions(state), state.get("sort"), labels);
    return { ...common, rows, count: rows.length };
  }
  return {
    isLive: false,
    offers: (question) => ["flame", "tree", "table", "search"].includes(question) || question in data.answers,
    ask: remembering(answer),
  };
}
