// Answers from what a saved page holds: see `page/saved.rs`.

import { decodeAnswer, decodeLabels, remembering } from "./backend.js";
import { matcherOf } from "./matcher.js";
import { decodeTree } from "./tree.js";

/** The value of `part` in the address that chooses the threads of one name. @param {string} name */
export function partCalled(name) {
  return `comm:${name}`;
}

/** The same for one thread. @param {number} tid */
export function partOfThread(tid) {
  return `tid:${tid}`;
}

/** As the server sorts. @param {Row[]} rows @param {string | null} order @param {Label[]} labels */
function sortRows(rows, order, labels) {
  const size = (/** @type {Pair} */ pair) => Math.abs(pair[0] - pair[1]);
  const name = (/** @type {Row} */ row) => labels[row.label ?? 0].name;
  const byName = (/** @type {Row} */ a, /** @type {Row} */ b) => Number(name(a) > name(b)) - Number(name(a) < name(b));
  const [first, second] = /** @type {(keyof Amounts)[]} */ (order === "total" ? ["total", "own"] : ["own", "total"]);
  if (order === "name") return rows.sort(byName);
  return rows.sort((a, b) => size(b[first]) - size(a[first]) || size(b[second]) - size(a[second]) || byName(a, b));
}

/** The figures of some functions together, of a tree that lacks nothing. @param {TreeNode} root @param {Set<Label>} among */
function together(root, among) {
  /** @type {Amounts} */
  const amounts = { total: [0, 0], own: [0, 0] };
  const pending = [{ node: root, isBelowOne: false }];
  for (let next = pending.pop(); next; next = pending.pop()) {
    const { node, isBelowOne } = next;
    const isOne = node.label !== null && among.has(node.label);
    for (const side of isOne ? [0, 1] : []) {
      amounts.own[side] += node.own[side];
      if (!isBelowOne) amounts.total[side] += node.total[side];
    }
    for (const child of node.children) pending.push({ node: child, isBelowOne: isBelowOne || isOne });
  }
  return amounts;
}

/** Some of a page's threads. */
class SavedChoice {
  /** @type {Map<string, TreeNode>} */
  #trees = new Map();

  /** @param {SavedData} data @param {Label[]} labels @param {string | null} wanted */
  constructor(data, labels, wanted) {
    const isWanted = (/** @type {Part} */ { name, tid }) =>
      wanted === null ||
      (name !== null && wanted === partCalled(name)) ||
      (tid !== null && wanted === partOfThread(tid));
    this.wanted = wanted;
    this.data = data;
    this.labels = labels;
    this.parts = data.parts.filter(isWanted);
    this.sides = data.parts.map((part) => (isWanted(part) ? part.side : null));
    const samples = this.parts.reduce((sum, part) => sum + (part.side === 0 ? part.samples : 0), 0);
    this.scope = { ...data.scope, samples, chosen: this.tree(false).total, command: null };
  }

  /** @param {boolean} isInverted */
  tree(isInverted) {
    const which = isInverted ? "upwards" : "downwards";
    const root = this.#trees.get(which) ?? decodeTree(this.data[which], this.labels, this.sides);
    this.#trees.set(which, root);
    return root;
  }

  /** Those that the state's search leaves. @param {URLSearchParams} state */
  functions(state) {
    const matcher = matcherOf(state);
    /** @type {Map<number, Row>} */
    const rows = new Map();
    for (const { side, functions } of this.parts) {
      for (let next = 0; next < functions.length; next += 4) {
        const label = functions[next];
        const row = rows.get(label) ?? { label, own: [0, 0], total: [0, 0], samples: 0 };
        row.own[side] += functions[next + 1];
        row.total[side] += functions[next + 2];
        row.samples += side === 0 ? functions[next + 3] : 0;
        rows.set(label, row);
      }
    }
    return [...rows.values()].filter((row) => matcher?.matches(this.labels[row.label ?? 0].name) ?? true);
  }

  /** @param {URLSearchParams} state */
  search(state) {
    const matcher = matcherOf(state);
    const labelOf = (/** @type {Row} */ row) => this.labels[row.label ?? 0];
    const isExact = (/** @type {Row} */ row) => Number(matcher?.isExactly(labelOf(row).name));
    const rows = this.functions(state).sort((a, b) => isExact(b) - isExact(a) || b.total[0] - a.total[0]);
    const ofAll = this.data.isWhole ? together(this.tree(false), new Set(rows.map(labelOf))) : null;
    return { rows, count: rows.length, together: rows.length === 1 ? rows[0] : ofAll };
  }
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
