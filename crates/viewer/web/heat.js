// The heat map: a column for each second, and in it a cell for each fiftieth. What repeats shows as stripes.

import { clamp, freshContext, isBrowserKey, make } from "./dom.js";
import { period } from "./format.js";
import { followDrag } from "./axis.js";
import { timesText } from "./state.js";

const HEAT_ROWS = 50;
const HEAT_CELL_HEIGHT = 3;
const WIDEST_HEAT_COLUMN = 200;

export class HeatMap {
  #canvas = make("canvas", {
    tabindex: "0",
    role: "application",
    "aria-label": "Heat map. Arrow keys move, with Shift they extend, and Enter chooses.",
  });
  #caption = make("div", { class: "quiet", role: "status" });
  #area = make("div", {}, this.#canvas, this.#caption);
  element = make(
    "div",
    { class: "heat-map" },
    make(
      "div",
      { class: "offsets quiet" },
      make("span", {}, "+0 ms"),
      make("span", {}, "+500 ms"),
      make("span", {}, "+1 s"),
    ),
    this.#area,
  );
  /** @type {Answers["heat"] | null} */
  #answer = null;
  /** The cells at the ends of what is being chosen, numbered in the order of time. @type {Pair | null} */
  #marked = null;
  #page;

  /** @param {import("./context.js").Page} page */
  constructor(page) {
    this.#page = page;
    this.#canvas.addEventListener("mousemove", (event) => this.#marked || this.#describe(this.#cellAt(event)));
    if (!page.backend.isLive) return;
    this.#canvas.addEventListener("pointerdown", (press) => {
      const mark = (/** @type {PointerEvent} */ event) => this.#mark([this.#cellAt(press), this.#cellAt(event)]);
      followDrag(press, mark, (event) => (event ? this.#choose() : this.#mark(null)));
    });
    this.#canvas.addEventListener("keydown", (event) => this.#onKey(event));
    this.#canvas.addEventListener("blur", () => this.#mark(null));
  }

  #columnCount() {
    return this.#answer?.columns.length ?? 1;
  }

  /** @param {MouseEvent} event */
  #cellAt({ clientX, clientY }) {
    const { left, top, width } = this.#canvas.getBoundingClientRect();
    const column = clamp(Math.floor(((clientX - left) / width) * this.#columnCount()), 0, this.#columnCount() - 1);
    return column * HEAT_ROWS + clamp(Math.floor((clientY - top) / HEAT_CELL_HEIGHT), 0, HEAT_ROWS - 1);
  }

  /** A column of several seconds is chosen whole. @param {Pair} cells @returns {Pair} */
  #timesOf(cells) {
    const seconds = this.#answer?.secondsPerColumn ?? 1;
    const [cellsInStep, step] = seconds === 1 ? [1, 1e9 / HEAT_ROWS] : [HEAT_ROWS, seconds * 1e9];
    return [
      Math.floor(Math.min(...cells) / cellsInStep) * step,
      (Math.floor(Math.max(...cells) / cellsInStep) + 1) * step,
    ];
  }

  /** @param {number} cell */
  #describe(cell) {
    if (!this.#answer) return;
    const amount = this.#page
      .units(this.#answer)
      .amount(this.#answer.columns[Math.floor(cell / HEAT_ROWS)][cell % HEAT_ROWS]);
    const offset =
      this.#answer.secondsPerColumn > 1 ? `, at +${((cell % HEAT_ROWS) * 1000) / HEAT_ROWS} ms of each second` : "";
    this.#caption.textContent = `${period(this.#timesOf([cell, cell]))}${offset}: ${amount}`;
  }

  /** @param {Pair | null} cells */
  #mark(cells) {
    this.#marked = cells;
    if (cells) this.#describe(cells[1]);
    this.#draw();
  }

  #choose() {
    const marked = this.#marked;
    this.#marked = null;
    if (marked) this.#page.address.go({ range: timesText(this.#timesOf(marked)) });
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const step = { ArrowDown: 1, ArrowUp: -1, ArrowRight: HEAT_ROWS, ArrowLeft: -HEAT_ROWS }[event.key];
    if (isBrowserKey(event) || (step === undefined && event.key !== "Enter")) return;
    event.preventDefault();
    if (step === undefined) return this.#choose();
    const cell = this.#marked ? clamp(this.#marked[1] + step, 0, this.#columnCount() * HEAT_ROWS - 1) : 0;
    this.#mark([event.shiftKey && this.#marked ? this.#marked[0] : cell, cell]);
  }

  #draw() {
    if (!this.#answer) return;
    const { columns } = this.#answer;
    const palette = this.#page.palette();
    const columnWidth = Math.min(WIDEST_HEAT_COLUMN, this.#area.clientWidth / columns.length);
    const context = freshContext(this.#canvas, columnWidth * columns.length, HEAT_ROWS * HEAT_CELL_HEIGHT);
    const cells = columns.flat();
    const most = cells.reduce((a, b) => Math.max(a, b), 1);
    const range = this.#marked ? this.#timesOf(this.#marked) : this.#page.address.times("range");
    for (const [cell, amount] of cells.entries()) {
      const [start, end] = this.#timesOf([cell, cell]);
      if (start >= this.#page.overview.duration) break;
      const [left, top] = [Math.floor(cell / HEAT_ROWS) * columnWidth, (cell % HEAT_ROWS) * HEAT_CELL_HEIGHT];
      const isInRange = range !== null && start < range[1] && range[0] < end;
      for (const colour of [palette.ofHeat(amount / most), ...(isInRange ? ["rgb(40 120 255 / 45%)"] : [])]) {
        context.fillStyle = colour;
        context.fillRect(left, top, columnWidth - (columnWidth > 6 ? 1 : 0), HEAT_CELL_HEIGHT);
      }
    }
  }

  async update() {
    const answer = await this.#page.ask("heat", []);
    const seconds =
      answer.secondsPerColumn === 1 ? "a second" : `${answer.secondsPerColumn} seconds, laid over each other`;
    if (answer !== this.#answer)
      this.#caption.textContent = `Each column is ${seconds}. A pause that comes regularly shows as a pale stripe.`;
    this.#answer = answer;
    this.#draw();
  }
}
