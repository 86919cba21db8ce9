// Rows of bars on a canvas, which is only as large as what is in sight. Flame graphs of every kind are drawn by this.

import { clamp, freshContext, isBrowserKey, make } from "./dom.js";
import { figureLine } from "./figures.js";
import { spellings } from "./names.js";

const BAR_ROW = 18;
/** So many callers of the bar that is zoomed to stay in sight. */
const CALLERS_IN_SIGHT = 4;

/**
 * @typedef {object} BarActions
 * @property {(bar: Bar) => void} select
 * @property {(bar: Bar) => void} zoom
 * @property {() => void} zoomOut
 *
 * @typedef {object} BarStyle
 * @property {import("./colours.js").Palette} palette
 * @property {import("./format.js").Units} units
 * @property {(label: Label | null) => boolean} isMatch
 * @property {Bar | null} selected
 */

/** @type {WeakMap<Label, string[]>} */
const knownSpellings = new WeakMap();

/** @param {CanvasRenderingContext2D} context @param {Bar} bar @param {number} room */
function fittingText(context, { label, text }, room) {
  if (label && !knownSpellings.has(label)) knownSpellings.set(label, spellings(label.name));
  const choices = (label && knownSpellings.get(label)) ?? [text ?? ""];
  const fitting = choices.find((choice) => context.measureText(choice).width <= room);
  const shortest = choices[choices.length - 1];
  const letters = fitting ? 0 : Math.floor((shortest.length * room) / context.measureText(shortest).width) - 2;
  return fitting ?? (letters >= 2 ? `${shortest.slice(0, letters)}…` : "");
}

export class Bars {
  #canvas = make("canvas");
  #sheet = make("div", {}, this.#canvas);
  #tip = make("div", { class: "tip", hidden: "" });
  #scroller;
  /** By depth, each from left to right. @type {Bar[][]} */
  #rows = [];
  #isUpright = false;
  /** How far the edge with the root is out of sight. */
  #offset = 0;
  /** @type {BarStyle | null} */
  #style = null;
  /** @type {MouseEvent | null} */
  #pointer = null;
  #actions;

  /** @param {string} title @param {BarActions} actions */
  constructor(title, actions) {
    this.#actions = actions;
    const label = `${title}. Arrow keys select, Enter zooms in, Escape zooms out.`;
    this.#scroller = make(
      "div",
      { class: "scroller", tabindex: "0", role: "application", "aria-label": label },
      this.#sheet,
    );
    this.element = make("div", { class: "bars" }, this.#scroller, this.#tip);
    this.#scroller.addEventListener("scroll", () => {
      this.#offset = this.#turned(this.#scroller.scrollTop);
      this.#draw();
    });
    this.#scroller.addEventListener("keydown", (event) => this.#onKey(event));
    this.#canvas.addEventListener("mousemove", (event) => this.#point(event));
    this.#canvas.addEventListener("mouseleave", () => this.#point(null));
    this.#canvas.addEventListener("click", (event) => {
      const bar = this.#barAt(event);
      if (bar && !bar.isBlur) actions[event.shiftKey ? "select" : "zoom"](bar);
    });
    new ResizeObserver(() => this.#scrollTo(this.#offset)).observe(this.#scroller);
  }

  /** Between an offset and a position of the scroll bar, both ways. @param {number} distance */
  #turned(distance) {
    return this.#isUpright
      ? Math.max(0, this.#rows.length * BAR_ROW - this.#scroller.clientHeight) - distance
      : distance;
  }

  /** @param {number} offset */
  #scrollTo(offset) {
    const height = this.#scroller.clientHeight;
    if (height === 0) return;
    this.#offset = clamp(offset, 0, this.#rows.length * BAR_ROW - height);
    this.#sheet.style.height = `${Math.max(height, this.#rows.length * BAR_ROW)}px`;
    this.#scroller.scrollTop = this.#turned(this.#offset);
    this.#draw();
  }

  /** @param {MouseEvent} event */
  #barAt({ clientX, clientY }) {
    const box = this.#canvas.getBoundingClientRect();
    const depth = Math.floor(
      (this.#offset + (this.#isUpright ? box.bottom - clientY - 1 : clientY - box.top)) / BAR_ROW,
    );
    const share = (clientX - box.left) / box.width;
    return this.#rows[depth]?.find((bar) => bar.left <= share && share < bar.left + bar.width);
  }

  /** @param {MouseEvent | null} pointer */
  #point(pointer) {
    this.#pointer = pointer;
    const bar = pointer && this.#barAt(pointer);
    this.#tip.hidden = !bar;
    this.#canvas.style.cursor = bar && !bar.isBlur ? "pointer" : "";
    if (!pointer || !bar || !this.#style) return;
    const figures = bar.isBlur ? "" : figureLine(bar, bar.label, this.#style.units);
    this.#tip.replaceChildren(figures, make("div", { class: "full-name" }, bar.label?.name ?? bar.text ?? ""));
    this.#tip.append(make("div", { class: "quiet" }, bar.label?.library ?? ""));
    this.#tip.style.left = "0";
    const { width, height } = this.#tip.getBoundingClientRect();
    const isLow = pointer.clientY + 20 + height > innerHeight;
    this.#tip.style.left = `${clamp(pointer.clientX + 12, 0, innerWidth - width - 4)}px`;
    this.#tip.style.top = `${Math.max(0, isLow ? pointer.clientY - 10 - height : pointer.clientY + 20)}px`;
  }

  /** The widest bar of a row that overlaps another. @param {Bar} bar @param {number} depth */
  #overlapping(bar, depth) {
    const overlap = (/** @type {Bar} */ other) =>
      Math.min(bar.left + bar.width, other.left + other.width) - Math.max(bar.left, other.left);
    const candidates = (this.#rows[depth] ?? []).filter((other) => !other.isBlur && overlap(other) > 1e-9);
    return candidates.sort((a, b) => overlap(b) - overlap(a))[0];
  }

  /** @param {Bar} bar @param {string} key */
  #neighbour(bar, key) {
    const inwards = this.#isUpright === key.endsWith("Up") ? 1 : -1;
    if (key === "ArrowUp" || key === "ArrowDown") return this.#overlapping(bar, bar.depth + inwards);
    if (key === "ArrowLeft" || key === "ArrowRight") {
      const row = this.#rows[bar.depth].filter((other) => !other.isBlur);
      return row[row.indexOf(bar) + (key === "ArrowLeft" ? -1 : 1)];
    }
    const steps = key.startsWith("Page") ? Math.floor(this.#scroller.clientHeight / BAR_ROW) : Infinity;
    const direction = { Home: -1, End: 1 }[key] ?? inwards;
    let reached = bar;
    for (
      let step = 0, next = bar;
      next && step <= steps;
      step++, next = this.#overlapping(next, next.depth + direction)
    )
      reached = next;
    return reached;
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (isBrowserKey(event)) return;
    const selected = this.#style?.selected;
    if (/^(Arrow|Page|Home$|End$)/.test(event.key)) {
      const next = selected ? this.#neighbour(selected, event.key) : this.#rows[0]?.find((bar) => !bar.isBlur);
      if (next) this.#actions.select(next);
    } else if (event.key === "Enter") {
      if (selected) this.#actions.zoom(selected);
    } else if (event.key === "Escape" || event.key === "Backspace") {
      this.#actions.zoomOut();
    } else {
      return;
    }
    this.#point(null);
    event.preventDefault();
  }

  /** @param {Bar} bar @param {BarStyle} style */
  #colourOf(bar, { palette, units, isMatch }) {
    if (bar.isBlur) return palette.blur;
    if (isMatch(bar.label)) return palette.match;
    return units.scope.isComparison
      ? palette.ofGrowth(units.growth(bar.total))
      : palette.ofKind(bar.label?.kind ?? "other", bar.label?.key);
  }

  #draw() {
    const { clientWidth: width, clientHeight: height } = this.#scroller;
    if (!this.#style || width === 0) return;
    const { palette, selected } = this.#style;
    const context = freshContext(this.#canvas, width, height);
    context.font = "12px system-ui, sans-serif";
    context.textBaseline = "middle";
    const topOf = (/** @type {Bar} */ { depth }) =>
      this.#isUpright ? height + this.#offset - (depth + 1) * BAR_ROW + 1 : depth * BAR_ROW - this.#offset;
    for (const bar of this.#rows
      .slice(Math.floor(this.#offset / BAR_ROW), Math.ceil((this.#offset + height) / BAR_ROW))
      .flat()) {
      const [left, length] = [bar.left * width, bar.width * width];
      context.globalAlpha = bar.isOutside ? 0.62 : 1;
      context.fillStyle = this.#colourOf(bar, this.#style);
      const inset = bar.isBlur ? BAR_ROW / 4 : 0;
      const drawn = length > 3 ? length - 1 : Math.max(length, 0.6);
      context.fillRect(left, topOf(bar) + inset, drawn, BAR_ROW - 1 - 2 * inset);
      context.globalAlpha = 1;
      context.fillStyle = palette.text;
      if (length > 24 && !bar.isBlur)
        context.fillText(fittingText(context, bar, length - 8), left + 4, topOf(bar) + BAR_ROW / 2);
    }
    context.strokeStyle = palette.outline;
    context.lineWidth = 2;
    if (selected)
      context.strokeRect(
        selected.left * width + 1,
        topOf(selected),
        Math.max(2, selected.width * width - 3),
        BAR_ROW - 1,
      );
    // Another bar may now be under a pointer that has not moved.
    this.#point(this.#pointer);
  }

  /** @param {Bar[]} bars @param {boolean} isUpright Whether the root is at the bottom. @param {number} depth What to scroll to. */
  arrange(bars, isUpright, depth) {
    this.#rows = [];
    for (const bar of bars) (this.#rows[bar.depth] ??= []).push(bar);
    this.#rows = Array.from(this.#rows, (row = []) => row.sort((a, b) => a.left - b.left));
    this.#isUpright = isUpright;
    this.#offset = Math.max(0, depth - CALLERS_IN_SIGHT) * BAR_ROW;
    this.#style &&= { ...this.#style, selected: null };
  }

  /** Draws, and scrolls to a selection that has moved. @param {BarStyle} style */
  show(style) {
    const moved = style.selected === this.#style?.selected ? null : style.selected;
    this.#style = style;
    this.#scrollTo(moved ? this.#offsetToShow(moved) : this.#offset);
  }

  /** A bar that is near comes just into sight, and one that is far to the middle. @param {Bar} bar */
  #offsetToShow({ depth }) {
    const height = this.#scroller.clientHeight;
    const margin = Math.min(2 * BAR_ROW, height / 4);
    const nearest = clamp(this.#offset, (depth + 1) * BAR_ROW + margin - height, depth * BAR_ROW - margin);
    return Math.abs(nearest - this.#offset) > 2 * margin ? depth * BAR_ROW - height / 2 : nearest;
  }

  /**
   * Selects the bar that comes after the selected one, or before it, by a rank. Those with rank 0 are left out.
   * @param {(bar: Bar) => number} rank @param {number} direction @returns {Pair} Its place from 1, and how many there are.
   */
  step(rank, direction) {
    const ranked = this.#rows
      .flat()
      .filter((bar) => !bar.isOutside && rank(bar) > 0)
      .sort((a, b) => rank(b) - rank(a));
    const now = ranked.findIndex((bar) => bar === this.#style?.selected);
    const next = now < 0 ? 0 : (now + direction + ranked.length) % ranked.length;
    if (ranked.length > 0) this.#actions.select(ranked[next]);
    return [next + 1, ranked.length];
  }

  /** `null` if none is drawn. @param {number} direction */
  stepToMatch(direction) {
    const [place, count] = this.step((bar) => (this.#style?.isMatch(bar.label) ? bar.width : 0), direction);
    return count === 0 ? null : `bar ${place} of ${count}`;
  }
}

/**
 * The bar that the address selects, or else the widest of its function.
 * @param {Bar[]} bars @param {import("./context.js").Page} page
 */
export function selectedBar(bars, page) {
  const [id] = page.address.keys("at");
  const [key] = page.address.keys("function");
  const ofFunction = bars.filter((bar) => !bar.isBlur && bar.label?.key === key);
  return (
    ofFunction.find((bar) => bar.id === id) ??
    (key === undefined ? null : ofFunction.sort((a, b) => b.width - a.width)[0]) ??
    null
  );
}

/** @param {Bar[]} bars @returns {Set<Kind>} */
export function kindsOf(bars) {
  return new Set(bars.flatMap((bar) => (bar.label ? [bar.label.kind] : [])));
}
