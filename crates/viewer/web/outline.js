// The call tree, top down and bottom up.

import { make } from "./dom.js";
import { figureCells, figureColumns, nameCell } from "./figures.js";
import { directionTools } from "./flame.js";
import { Grid } from "./grid.js";
import { keyText } from "./state.js";
import { hashAfter, weightBeyond, weightOf } from "./tree.js";

/** A node with this part of the whole is open until it is closed. The server sends the children of the same ones. */
const PART_THAT_IS_OPEN = 5;
/** Deeper rows begin at the left again, with their depth. */
const MOST_INDENTS = 32;

/** @typedef {{ node: TreeNode, isOpen: boolean, isRest: boolean }} OutlineRow The rest is of callees that are left out. */

/** @param {TreeNode} node @param {TreeNode} root */
function isHeavy(node, root) {
  return weightOf(node) >= Math.floor(weightOf(root) / PART_THAT_IS_OPEN);
}

/** @param {TreeNode} root @param {number[]} flipped The nodes that are not as they would be by their weight. */
function outlineRows(root, flipped) {
  /** @type {OutlineRow[]} */
  const rows = [];
  const pending = [{ node: root, isOpen: true, isRest: false }];
  for (let row = pending.pop(); row; row = pending.pop()) {
    if (row.node !== root || row.isRest) rows.push(row);
    if (!row.isOpen) continue;
    if (weightBeyond(row.node, row.node.children) > 0) pending.push({ node: row.node, isOpen: false, isRest: true });
    for (const node of [...row.node.children].sort((a, b) => weightOf(b) - weightOf(a)).reverse()) {
      pending.push({ node, isOpen: isHeavy(node, root) !== flipped.includes(node.hash), isRest: false });
    }
  }
  return rows;
}

/** @param {OutlineRow} row */
function canOpen({ node, isRest }) {
  return !isRest && weightOf(node) > node.ending;
}

/** @param {OutlineRow} row @param {import("./colours.js").Palette} palette */
function outlineCell(row, palette) {
  const level = row.node.depth - (row.isRest ? 0 : 1);
  const twisty = make("span", { class: "twisty" }, canOpen(row) ? (row.isOpen ? "▾" : "▸") : "");
  const depth = level >= MOST_INDENTS ? make("span", { class: "quiet depth" }, `${level}`) : "";
  const name =
    row.node.label && !row.isRest
      ? nameCell(row.node.label, palette)
      : make("span", { class: "quiet" }, "others, too small to be listed");
  const cell = make("span", { class: "branch" }, depth, twisty, name);
  cell.style.setProperty("--level", `${level % MOST_INDENTS}`);
  return cell;
}

/** @param {import("./context.js").Page} page @returns {View} */
export function outlineView(page) {
  const { address } = page;
  /** @type {OutlineRow[]} */
  let rows = [];
  let selected = -1;
  const selecting = (/** @type {number} */ index) => page.selecting(rows[index].node.label, rows[index].node.hash);

  /** @param {number} index */
  function move(index) {
    // The row of a rest is passed over.
    const step = index < selected ? -1 : 1;
    while (rows[index]?.isRest) index += step;
    if (rows[index]) address.adjust(selecting(index));
  }

  /** @param {number} index */
  function flip(index) {
    const { hash } = rows[index].node;
    const flipped = address.keys("open");
    const open = flipped.includes(hash) ? flipped.filter((other) => other !== hash) : [...flipped, hash];
    if (canOpen(rows[index])) address.adjust({ ...selecting(index), open: open.map(keyText).join(".") });
  }

  /** @param {number} index @param {KeyboardEvent} event */
  function key(index, { key }) {
    const isOpen = rows[index].isOpen && canOpen(rows[index]);
    if (key !== "ArrowRight" && key !== "ArrowLeft") return false;
    if (isOpen === (key === "ArrowLeft")) flip(index);
    else move(isOpen ? index + 1 : rows.findIndex((row) => row.node === rows[index].node.parent));
    return true;
  }

  /** @param {number} index @param {MouseEvent} event */
  function click(index, { target, detail }) {
    if (detail === 2 || (target instanceof Element && target.matches(".twisty"))) flip(index);
    else move(index);
  }

  const grid = new Grid("Call tree", { move, activate: flip, key, click }, "treegrid");
  const direction = directionTools(page, "Bottom up");

  async function update() {
    direction.update();
    const answer = await page.ask("tree", ["inverted", "apart", "open"]);
    const [units, palette, isMatch] = [page.units(answer), page.palette(), page.isMatch];
    const listed = (rows = outlineRows(answer.root, address.keys("open")));
    const isOfFunction = (/** @type {OutlineRow} */ row) => !row.isRest && page.isSelected(row.node.label);
    const [at] = address.keys("at");
    selected = rows.findIndex((row) => row.node.hash === at && isOfFunction(row));
    if (selected < 0) selected = rows.findIndex(isOfFunction);
    const figures = (/** @type {TreeNode} */ node) => [
      ...figureCells(node.total, units),
      ...figureCells(node.own, units),
    ];
    grid.show({
      columns: [
        ...figureColumns("Total", units),
        ...figureColumns("Self", units),
        { title: "Function", width: "minmax(16em, 1fr)" },
      ],
      count: rows.length,
      cells: (index) => [
        ...figures(listed[index].node).map((cell) => (listed[index].isRest ? "" : cell)),
        outlineCell(listed[index], palette),
      ],
      attributes: (index) => ({
        "aria-level": `${listed[index].node.depth}`,
        class: !listed[index].isRest && isMatch(listed[index].node.label) ? "match" : "",
        ...(canOpen(listed[index]) ? { "aria-expanded": `${listed[index].isOpen}` } : {}),
      }),
      selected,
      whenEmpty: "No samples are chosen.",
    });
    const node = rows[selected]?.node;
    return { answer, selected: node?.label ? { label: node.label, amounts: node, where: "this row" } : null };
  }

  /** Opens the rows along a way, and selects its end. @param {number[]} way */
  function openWay(way) {
    const flipped = new Set(address.keys("open"));
    const root = rows[0].node.parent;
    let [node, hash] = [root, 0];
    for (const key of way.slice(0, -1)) {
      [node, hash] = [node?.children.find((child) => child.label?.key === key) ?? null, hashAfter(hash, key)];
      if (node && root && isHeavy(node, root)) flipped.delete(hash);
      else flipped.add(hash);
    }
    const last = way[way.length - 1];
    address.go({
      open: [...flipped].map(keyText).join("."),
      function: keyText(last),
      at: keyText(hashAfter(hash, last)),
    });
    return "opened the way to one";
  }

  /** @param {number} step @param {number[]} way */
  function stepToMatch(step, way) {
    const { isMatch } = page;
    const places = rows.flatMap((row, index) => (!row.isRest && isMatch(row.node.label) ? [index] : []));
    if (places.length === 0) return way.length > 0 ? openWay(way) : "none is in this tree";
    const next = places.includes(selected) ? (places.indexOf(selected) + step + places.length) % places.length : 0;
    move(places[next]);
    return `row ${next + 1} of ${places.length}`;
  }

  return { element: grid.element, tools: make("div", { class: "tools" }, ...direction.elements), update, stepToMatch };
}
