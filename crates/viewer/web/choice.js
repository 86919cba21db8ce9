// Some threads of a saved page, with their trees and their functions added up.

import { matcherOf } from "./matcher.js";
import { decodeTree, wayTo, weightOf } from "./tree.js";

/** The value of `part` in the address that chooses the threads of one name. @param {string} name */
export function partCalled(name) {
  return `comm:${name}`;
}

/** The same for one thread. @param {number} tid */
export function partOfThread(tid) {
  return `tid:${tid}`;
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

/** The keys that lead to the heaviest node of a function. @param {TreeNode} root @param {Label} label */
function heaviestWay(root, label) {
  let heaviest = null;
  const pending = [root];
  for (let node = pending.pop(); node; node = pending.pop()) {
    if (node.label !== label) for (const child of node.children) pending.push(child);
    else if (!heaviest || weightOf(node) > weightOf(heaviest)) heaviest = node;
  }
  return heaviest ? wayTo(heaviest).flatMap((node) => node.label?.key ?? []) : [];
}

export class SavedChoice {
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
    const margin = data.scope.margin && Math.round(Math.hypot(...this.parts.map((part) => part.margin ?? 0)));
    this.scope = { ...data.scope, samples, margin, chosen: this.tree(false).total, command: null };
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
    const way = rows.length > 0 ? heaviestWay(this.tree(state.get("inverted") === "1"), labelOf(rows[0])) : [];
    return { rows, keys: rows.map((row) => labelOf(row).key), together: rows.length === 1 ? rows[0] : ofAll, way };
  }
}
