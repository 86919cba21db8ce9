// The bytes that a heap held over time, above the tracks and on their axis.

import { clamp, freshContext, make } from "./dom.js";
import { legendEntry } from "./figures.js";
import { byteSize, moment } from "./format.js";

/** As in the style sheet. */
const LIVE_HEIGHT = 104;
/** The axis has at most so many marks. */
const MOST_SIZE_MARKS = 4;

/** Round sizes above zero, up to `top`. @param {number} top */
function sizeMarks(top) {
  const step = 2 ** Math.ceil(Math.log2(Math.max(1, top / MOST_SIZE_MARKS)));
  return Array.from({ length: Math.floor(top / step) }, (_, index) => (index + 1) * step);
}

/** @param {CanvasRenderingContext2D} context @param {number[]} columns @param {number} top @param {number} width */
function fillColumns(context, columns, top, width) {
  const edge = (/** @type {number} */ column) => Math.round((column * width) / columns.length);
  for (const [column, bytes] of columns.entries()) {
    const tall = bytes === 0 ? 0 : Math.max(1, (bytes * LIVE_HEIGHT) / top);
    // However many columns share a pixel, none may vanish: it could be a spike.
    context.fillRect(edge(column), LIVE_HEIGHT - tall, Math.max(1, edge(column + 1) - edge(column)), tall);
  }
}

/** @param {LiveBytes} live @param {import("./context.js").Page} page */
export function liveLegend({ ofRange }, page) {
  const palette = page.palette();
  const hint = page.backend.isLive ? make("span", {}, "Drag on the graph for what is still held") : "";
  return [
    ofRange.length > 0 ? legendEntry(palette.live[1], "live, of the range") : hint,
    legendEntry(palette.live[0], "live"),
    legendEntry(palette.states[0], "allocating"),
  ];
}

export class LiveGraph {
  #canvas = make("canvas", { role: "img" });
  #lane = make("div", { class: "lane" }, this.#canvas);
  #reading = make("div", { class: "quiet" });
  #sizes = make("div", { class: "sizes quiet", "aria-hidden": "true" });

  constructor() {
    const about = make("div", { class: "about" }, make("b", {}, "Live bytes"), this.#reading);
    this.element = make("div", { class: "live-bytes" }, make("div", {}, about, this.#sizes), this.#lane);
  }

  /** @param {LiveBytes} live @param {Pair} shown @param {import("./colours.js").Palette} palette @param {number} width */
  draw({ all, ofRange }, [start, end], palette, width) {
    const most = Math.max(...all);
    const top = Math.max(1, most * 1.08);
    const context = freshContext(this.#canvas, width, LIVE_HEIGHT);
    this.#lane.style.width = `${width}px`;
    for (const [layer, columns] of [all, ofRange].entries()) {
      context.fillStyle = palette.live[layer];
      fillColumns(context, columns, top, width);
    }
    context.fillStyle = palette.isDark ? "#fff2" : "#0001";
    this.#sizes.replaceChildren();
    for (const bytes of sizeMarks(top)) {
      const height = Math.round((bytes * LIVE_HEIGHT) / top);
      context.fillRect(0, LIVE_HEIGHT - height, width, 1);
      const mark = make("span", {}, byteSize(bytes).replace(/\.0+ /, " "));
      mark.style.bottom = `${height}px`;
      this.#sizes.append(mark);
    }

    const usual = (this.#reading.textContent = `at most ${byteSize(most)}`);
    this.#canvas.setAttribute("aria-label", `Live bytes over time: ${usual}`);
    this.#lane.onpointerleave = () => (this.#reading.textContent = usual);
    this.#lane.onpointermove = ({ offsetX }) => {
      const bytes = all[clamp(Math.floor((offsetX * all.length) / width), 0, all.length - 1)];
      const time = moment(start + (offsetX * (end - start)) / width, (end - start) / 100);
      this.#reading.textContent = `${byteSize(bytes)} at ${time} s`;
    };
  }
}
