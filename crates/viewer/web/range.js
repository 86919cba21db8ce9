// The range of time that all views are of: chosen by dragging, by keys, or by typing its ends.

import { followDrag } from "./axis.js";
import { NO_PLACE } from "./context.js";
import { button, clamp, make } from "./dom.js";
import { HELD_BYTES, TIMELESS_EVENTS, timesText } from "./state.js";

/** A key moves a range, or its end, by this part of what is shown. */
const KEY_STEPS = 50;

export class RangeChoice {
  /** What the axis shows. @type {Pair} */
  shown;
  #ends;
  #zoomIn;
  #zoomOut;
  #page;
  #area;
  /** The range as its ends were last typed. The boxes are left alone while it holds, since the typing may go on. @type {string | null} */
  #typed = null;

  /** @param {import("./context.js").Page} page @param {HTMLElement} area Its lanes show the range. */
  constructor(page, area) {
    const { address, overview } = page;
    this.#page = page;
    this.#area = area;
    this.shown = [0, overview.duration];
    this.#ends = [this.#endInput("From", 0), this.#endInput("To", overview.duration)];
    const zoomIn = () => address.go({ window: address.text("range") || address.text("window") });
    this.#zoomIn = button("Zoom to range", zoomIn, { "data-key": "z", title: "z" });
    this.#zoomOut = button("Zoom out", () => address.go({ window: null }), { "data-key": "Z", title: "Shift+z" });
    const ends = make("span", { class: "range" }, "Range ", this.#ends[0], " to ", this.#ends[1], " s");
    this.controls = [ends, this.#zoomIn, this.#zoomOut];
  }

  /** @param {string} title @param {number} usual */
  #endInput(title, usual) {
    const input = make("input", { type: "number", min: "0", step: "any", autocomplete: "off" });
    input.setAttribute("aria-label", `${title}, in seconds`);
    input.placeholder = `${Number((usual / 1e9).toFixed(3))}`;
    input.addEventListener("change", () => this.#chooseTyped());
    return input;
  }

  /**
   * The changes that choose a range. For a heap, one that is dragged on its live bytes asks what is still held, and so
   * does any where the event has no times.
   * @param {string} range @param {boolean} [isOfLiveBytes] @returns {import("./state.js").Changes}
   */
  #choosing(range, isOfLiveBytes = false) {
    const { address, overview } = this.#page;
    const event = address.text("event");
    const asksHeld =
      overview.heap && range && event !== HELD_BYTES && (isOfLiveBytes || TIMELESS_EVENTS.includes(event));
    return asksHeld ? { range, event: HELD_BYTES, ...NO_PLACE } : { range };
  }

  #chooseTyped() {
    const [start, end] = this.#ends.map((input) => input.valueAsNumber * 1e9);
    /** @type {Pair} */
    const range = [Math.max(0, start || 0), Math.min(Number.isNaN(end) ? Infinity : end, this.#page.overview.duration)];
    const isSound = range[1] - range[0] >= 1;
    this.#ends[1].setCustomValidity(isSound ? "" : "The range must have a part of the recording.");
    if (!isSound) return;
    this.#typed = Number.isNaN(start) && Number.isNaN(end) ? "" : timesText(range);
    this.#page.address.go(this.#choosing(this.#typed));
  }

  /** Says whether it has taken the key. @param {KeyboardEvent} event */
  onKey({ key, shiftKey }) {
    const { address } = this.#page;
    const [first, last] = this.shown;
    const step = ((last - first) / KEY_STEPS) * (key === "ArrowLeft" ? -1 : 1);
    const range = address.times("range");
    if (key === "Escape") {
      address.go({ range: null });
    } else if (key !== "ArrowLeft" && key !== "ArrowRight") {
      return false;
    } else if (!range) {
      address.go(this.#choosing(timesText([first, first + (last - first) / 10])));
    } else if (shiftKey) {
      address.adjust({ range: timesText([range[0], clamp(range[1] + step, range[0] + Math.abs(step), last)]) });
    } else {
      const move = clamp(step, Math.min(0, first - range[0]), Math.max(0, last - range[1]));
      address.adjust({ range: timesText([range[0] + move, range[1] + move]) });
    }
    return true;
  }

  /** @param {PointerEvent} press */
  onPress(press) {
    const lane = press.target instanceof Element && press.target.closest(".lane");
    if (press.button !== 0 || !lane) return;
    const { left, width } = lane.getBoundingClientRect();
    const [first, last] = this.shown;
    // No more digits than a pixel can mean.
    const unit = 10 ** Math.floor(Math.log10(Math.max(1, (last - first) / width)));
    /** @param {PointerEvent} event */
    function timeAt({ clientX }) {
      const share = (clientX - left) / width;
      return share >= 1 ? last : Math.max(first, Math.round((first + share * (last - first)) / unit) * unit);
    }
    /** @param {PointerEvent} event @returns {Pair} */
    const rangeTo = (event) => [Math.min(timeAt(press), timeAt(event)), Math.max(timeAt(press), timeAt(event))];
    /** @param {PointerEvent | null} event */
    const finish = (event) => {
      const range = event && rangeTo(event);
      this.#page.address.go(
        range && range[0] < range[1] ? this.#choosing(timesText(range), lane.matches(".live-bytes *")) : {},
      );
    };
    followDrag(press, (event) => this.#mark(rangeTo(event)), finish);
  }

  /** @param {Pair | null} range @param {boolean} [fillsBoxes] */
  #mark(range, fillsBoxes = true) {
    const [first, last] = this.shown;
    const [from, to] = (range ?? this.shown).map((time) => clamp((100 * (time - first)) / (last - first), 0, 100));
    this.#area.classList.toggle("has-range", range !== null);
    this.#area.style.setProperty("--from", `${from}%`);
    this.#area.style.setProperty("--length", `${to - from}%`);
    const texts = range ? timesText(range).split(",") : ["", ""];
    if (fillsBoxes) for (const [end, input] of this.#ends.entries()) input.value = texts[end];
  }

  update() {
    const { address } = this.#page;
    this.#zoomIn.setAttribute("aria-disabled", `${["", address.text("window")].includes(address.text("range"))}`);
    this.#zoomOut.setAttribute("aria-disabled", `${!address.text("window")}`);
    const isTyped = address.text("range") === this.#typed;
    if (!isTyped) this.#typed = null;
    this.#mark(address.times("range"), !isTyped);
  }
}
