// A table of any length, which has elements only for the rows in sight, and works by keyboard.

import { button, clamp, isBrowserKey, make } from "./dom.js";

/** As in the style sheet. */
export const GRID_ROW = 22;
/** A shorter table has all its rows, so that the browser's own search finds them. */
const MOST_WHOLE = 150;

/**
 * @typedef {object} GridActions
 * @property {(index: number) => void} move The selection is to go to a row.
 * @property {(index: number) => void} [activate] Enter, or a double click.
 * @property {(index: number, event: MouseEvent) => void} [click] In place of `move`.
 * @property {(index: number, event: KeyboardEvent) => boolean} [key] Says whether it has taken the key.
 * @property {(first: number) => void} [scrolled]
 *
 * @typedef {object} GridContents
 * @property {Column[]} columns
 * @property {number} count
 * @property {(index: number) => (Node | string)[]} cells
 * @property {number} selected -1 for none.
 * @property {(index: number) => Record<string, string>} [attributes]
 * @property {string} [whenEmpty]
 */

let gridCount = 0;

export class Grid {
  #name = `grid${gridCount++}`;
  #head = make("div", { class: "row head", role: "row" });
  #body = make("div", { class: "body", role: "rowgroup" });
  /** @type {GridContents} */
  #contents = { columns: [], count: 0, cells: () => [], selected: -1 };
  #drawn = [0, 0];
  #actions;

  /** @param {string} title @param {GridActions} actions @param {string} [role] */
  constructor(title, actions, role = "grid") {
    this.#actions = actions;
    this.element = make("div", { class: "grid", role, tabindex: "0", "aria-label": title }, this.#head, this.#body);
    this.element.addEventListener("scroll", () => {
      this.#drawIfMoved();
      actions.scrolled?.(Math.floor(this.element.scrollTop / GRID_ROW));
    });
    this.element.addEventListener("keydown", (event) => this.#onKey(event));
    this.#body.addEventListener("click", (event) => this.#onClick(event));
    new ResizeObserver(() => this.#drawIfMoved()).observe(this.element);
  }

  /** @param {MouseEvent} event */
  #onClick(event) {
    const index = Math.floor((event.clientY - this.#body.getBoundingClientRect().top) / GRID_ROW);
    // A click that ends the marking of some text is only that.
    if (index >= this.#contents.count || (event.detail === 1 && getSelection()?.isCollapsed === false)) return;
    if (this.#actions.click) this.#actions.click(index, event);
    else if (event.detail === 2) this.#actions.activate?.(index);
    else this.#actions.move(index);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const { selected, count } = this.#contents;
    if (event.target !== this.element || isBrowserKey(event) || count === 0) return;
    const screenful = Math.max(1, Math.floor(this.element.clientHeight / GRID_ROW) - 2);
    /** @type {Record<string, number>} */
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: screenful, PageUp: -screenful, End: count, Home: -count };
    if (event.key in steps) this.#actions.move(clamp(selected + steps[event.key], 0, count - 1));
    else if (event.key === "Enter") this.#actions.activate?.(Math.max(selected, 0));
    else if (!this.#actions.key?.(Math.max(selected, 0), event)) return;
    event.preventDefault();
  }

  #wanted() {
    const { count } = this.#contents;
    const top = Math.floor(this.element.scrollTop / GRID_ROW / 8) * 8;
    const end = top + 16 + Math.ceil(this.element.clientHeight / GRID_ROW);
    return count <= MOST_WHOLE ? [0, count] : [Math.max(0, top - 8), Math.min(count, end)];
  }

  #drawIfMoved() {
    if (String(this.#wanted()) !== String(this.#drawn)) this.#draw();
  }

  /** @param {number} index */
  #row(index) {
    const { columns, cells, selected, attributes } = this.#contents;
    const row = make("div", {
      role: "row",
      id: `${this.#name}-${index}`,
      "aria-rowindex": `${index + 2}`,
      ...attributes?.(index),
    });
    row.classList.add("row");
    row.setAttribute("aria-selected", `${index === selected}`);
    row.style.top = `${index * GRID_ROW}px`;
    row.append(
      ...cells(index).map((cell, at) => make("div", { role: "gridcell", class: columns[at].style ?? "" }, cell)),
    );
    return row;
  }

  #draw() {
    const [first, end] = (this.#drawn = this.#wanted());
    this.#body.replaceChildren(...Array.from({ length: Math.max(0, end - first) }, (_, at) => this.#row(first + at)));
    if (this.#contents.count === 0) this.#body.append(make("p", { class: "quiet" }, this.#contents.whenEmpty ?? ""));
  }

  /** @param {Column[]} columns */
  #drawHead(columns) {
    const focused = [...this.#head.children].findIndex((cell) => cell.contains(document.activeElement));
    const heading = (/** @type {Column} */ { title, style = "", sort }) => {
      const content = sort ? button(`${title}${sort.isActive ? " ▾" : ""}`, sort.choose) : title;
      const order = sort?.isActive ? "descending" : "none";
      return make("div", { role: "columnheader", class: style, "aria-sort": order }, content);
    };
    this.#head.replaceChildren(...columns.map(heading));
    this.#head.children[focused]?.querySelector("button")?.focus();
    this.element.style.setProperty("--columns", columns.map((column) => column.width).join(" "));
  }

  /** Scrolls to a row that is out of sight: to the middle if it is far. @param {number} index */
  reveal(index) {
    const { scrollTop, clientHeight } = this.element;
    const nearest = clamp(scrollTop, (index + 2) * GRID_ROW - clientHeight + 2, index * GRID_ROW);
    const isFar = Math.abs(nearest - scrollTop) > 2 * GRID_ROW;
    this.element.scrollTop = isFar ? (index + 1) * GRID_ROW - clientHeight / 2 : nearest;
    this.#drawIfMoved();
  }

  /** @param {GridContents} contents */
  show(contents) {
    const hasMoved = contents.selected !== this.#contents.selected;
    this.#contents = contents;
    this.#drawHead(contents.columns);
    this.#body.style.height = contents.count > 0 ? `${contents.count * GRID_ROW}px` : "";
    this.element.setAttribute("aria-rowcount", `${contents.count + 1}`);
    this.element.setAttribute(
      "aria-activedescendant",
      contents.selected < 0 ? "" : `${this.#name}-${contents.selected}`,
    );
    this.#draw();
    if (hasMoved && contents.selected >= 0) this.reveal(contents.selected);
  }
}
