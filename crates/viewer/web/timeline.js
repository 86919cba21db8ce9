// A track for each thread or process, in which a time and threads are chosen for all views.

import { timeAxis } from "./axis.js";
import { button, checkbox, clamp, freshContext, make } from "./dom.js";
import { amountColumn, legendEntry } from "./figures.js";
import { counted, duration } from "./format.js";
import { GRID_ROW, Grid } from "./grid.js";
import { HeatMap } from "./heat.js";
import { LiveGraph, liveLegend } from "./live.js";
import { RangeChoice } from "./range.js";
import { ALL_THREADS } from "./state.js";

const STATES = ["running", "preempted", "blocked"];
/** Tracks are asked for from a multiple of this, so that not every scroll is a question. */
const TRACK_BLOCK = 8;
/** As in the style sheet. In such a window the timeline is closed until it is opened. */
const NARROW_WINDOW = "(max-width: 760px)";

/** @param {Track} track @param {import("./colours.js").Palette} palette @param {number} width */
function drawLane({ heights }, palette, width) {
  const canvas = make("canvas");
  const height = GRID_ROW - 4;
  const context = freshContext(canvas, width, height);
  const columns = heights.length / 6;
  const edge = (/** @type {number} */ column) => Math.round((column * width) / columns);
  for (let column = 0; column < columns; column++) {
    let bottom = height;
    for (const [state, colour] of palette.states.entries()) {
      const percent = parseInt(heights.slice(6 * column + 2 * state, 6 * column + 2 * state + 2), 16);
      if (percent === 0) continue;
      const tall = Math.min(bottom, Math.max(1, (percent * height) / 100));
      context.fillStyle = colour;
      context.fillRect(edge(column), (bottom -= tall), edge(column + 1) - edge(column), tall);
    }
  }
  return make("div", { class: "lane" }, canvas);
}

/** @param {Scope} scope @param {Overview} overview */
function amountTitle({ isTime, isBytes }, { heap }) {
  if (heap) return isBytes ? "Bytes" : "Count";
  return isTime ? "Running" : "Events";
}

export class Timeline {
  #page;
  /** @type {Grid} */
  #grid;
  #heatMap;
  #liveGraph = new LiveGraph();
  /** All that has lanes. */
  #area;
  #axis = make("div", { class: "lane" });
  #legend = make("span", { class: "legend" });
  #range;
  #switches;
  #toggle;
  #controls;
  /** @type {Answers["timeline"] | null} */
  #answer = null;
  /** Drawn lanes, by all that they depend on. @type {Map<string, HTMLElement>} */
  #lanes = new Map();
  #first = 0;
  #cursor = -1;
  #chosenThreads = "";

  /** @param {import("./context.js").Page} page */
  constructor(page) {
    const { address, backend } = (this.#page = page);
    this.#heatMap = new HeatMap(page);
    this.#grid = new Grid("Timeline", {
      move: (index) => this.#moveCursor(index),
      activate: (index) => this.#chooseTrack(index, false),
      click: (index, event) => this.#chooseTrack(index, event.ctrlKey || event.shiftKey || event.metaKey),
      key: (index, event) => this.#onKey(index, event),
      scrolled: (row) => this.#scrolled(row),
    });
    this.#area = make("div", {}, page.overview.heap ? this.#liveGraph.element : "", this.#grid.element);
    this.#range = new RangeChoice(page, this.#area);
    if (backend.isLive) this.#area.addEventListener("pointerdown", (event) => this.#range.onPress(event));
    this.#switches = {
      processes: checkbox("By process", "tracks", (isOn) => address.go({ tracks: isOn && "process" })),
      heat: checkbox("Heat map", "heat", (isOn) => address.go({ heat: isOn })),
    };
    const controls = [...this.#range.controls, this.#switches.processes.element];
    if (!page.overview.heap) controls.push(this.#switches.heat.element);
    this.#controls = make("div", { class: "tools" }, ...(backend.isLive ? controls : []), this.#legend);
    this.#toggle = button("Timeline", () => address.adjust({ timeline: this.#isOpen() ? "0" : "1" }), {
      class: "toggle",
    });
    const bar = make("div", { class: "tools" }, this.#toggle, this.#controls);
    this.element = make("section", { class: "timeline" }, bar, this.#area, this.#heatMap.element);
  }

  #isOpen() {
    const wanted = this.#page.address.text("timeline");
    return wanted ? wanted === "1" : !matchMedia(NARROW_WINDOW).matches;
  }

  /** @param {number} index */
  #track(index) {
    return this.#answer?.tracks[index - this.#answer.first];
  }

  /** @param {number} index */
  #moveCursor(index) {
    this.#cursor = index;
    this.#drawTracks();
  }

  /** @param {number} row */
  #scrolled(row) {
    const first = Math.max(0, Math.floor(row / TRACK_BLOCK) - 1) * TRACK_BLOCK;
    if (first === this.#first) return;
    this.#first = first;
    this.#page.address.onChange();
  }

  /** Choosing the only chosen one again chooses all. @param {number} index @param {boolean} keepsOthers */
  #chooseTrack(index, keepsOthers) {
    const { address, backend } = this.#page;
    const track = this.#track(index);
    if (!track || !backend.isLive) return;
    this.#cursor = index;
    const [name, id] = track.tid === null ? ["pid", `${track.pid}`] : ["tid", `${track.tid}`];
    const before = address.all(name);
    const others = before.filter((other) => other !== id);
    const toggled = others.length < before.length ? others : [...others, id];
    address.go({ ...ALL_THREADS, [name]: keepsOthers || others.length === 0 ? toggled : [id] });
  }

  /** @param {number} index @param {KeyboardEvent} event */
  #onKey(index, event) {
    if (event.key !== " ") return this.#page.backend.isLive && this.#range.onKey(event);
    this.#chooseTrack(index, true);
    return true;
  }

  #drawTracks() {
    const answer = this.#answer;
    if (!answer) return;
    const [palette, units, width] = [this.#page.palette(), this.#page.units(answer), this.#axis.clientWidth];
    const earlier = this.#lanes;
    this.#lanes = new Map();
    /** @param {number} index */
    const cells = (index) => {
      const track = this.#track(index);
      if (!track) return [];
      const look = `${index} ${width} ${palette.isDark} ${track.heights}`;
      const lane = earlier.get(look) ?? drawLane(track, palette, width);
      this.#lanes.set(look, lane);
      const times = track.periods.flatMap((time, state) =>
        state > 0 && time > 0 ? [`${duration(time)} ${STATES[state]}`] : [],
      );
      const title = [`${track.name} (${track.tid ?? track.pid})`, units.amount(track.periods[0]), ...times].join(", ");
      const name = make(
        "span",
        { class: "name", title },
        make("span", { class: "own" }, track.name),
        make("span", { class: "library" }, `${track.tid ?? track.pid}`),
      );
      return [name, make("span", { class: "quiet", title }, units.amount(track.periods[0])), lane];
    };
    const isByProcess = this.#page.address.text("tracks") === "process";
    this.#grid.show({
      columns: [
        {
          title: isByProcess ? `${answer.count} by process` : counted(answer.count, "thread"),
          width: "var(--track-name)",
        },
        amountColumn(amountTitle(answer.scope, this.#page.overview)),
        { title: this.#axis, width: "minmax(0, 1fr)" },
      ],
      count: this.#page.backend.isLive ? answer.count : answer.first + answer.tracks.length,
      cells,
      attributes: (index) => ({ class: this.#track(index)?.isChosen ? "" : "unchosen" }),
      selected: this.#cursor,
    });
    // The axis has its width only once the rows are there, and with them perhaps a scroll bar.
    if (this.#axis.clientWidth !== width) {
      this.#drawTracks();
      return;
    }
    this.#axis.replaceChildren(timeAxis(answer.window, width));
    if (answer.live) this.#liveGraph.draw(answer.live, answer.window, palette, width);
  }

  #drawLegend() {
    if (this.#answer?.live) {
      this.#legend.replaceChildren(...liveLegend(this.#answer.live, this.#page));
      return;
    }
    const entries = this.#page.palette().states.map((colour, state) => legendEntry(colour, STATES[state]));
    this.#legend.replaceChildren(...(this.#page.overview.hasWaits && this.#answer?.scope.isTime ? entries : []));
  }

  /** Scrolls to threads that were chosen elsewhere. @param {number | null} firstChosen */
  #revealChosen(firstChosen) {
    const chosen = this.#page.address.chosenThreads().join();
    const isNew = chosen !== "" && chosen !== this.#chosenThreads;
    if (isNew && firstChosen !== null && !this.#track(this.#cursor)?.isChosen) this.#grid.reveal(firstChosen);
    this.#chosenThreads = chosen;
  }

  async update() {
    const { address, backend } = this.#page;
    const isOpen = this.#isOpen();
    this.#toggle.setAttribute("aria-expanded", `${isOpen}`);
    this.#controls.hidden = this.#area.hidden = this.#grid.element.hidden = !isOpen;
    const hasHeatMap = backend.offers("heat") && !this.#page.overview.heap;
    this.#heatMap.element.hidden = !isOpen || !address.isOn("heat") || !hasHeatMap;
    if (!isOpen) return;
    this.#switches.processes.input.checked = address.text("tracks") === "process";
    this.#switches.heat.input.checked = address.isOn("heat");
    const columns = clamp(Math.ceil(this.element.clientWidth / 200) * 100, 200, 1200);
    const wanted = { columns: `${columns}`, first: `${this.#first}` };
    this.#answer = await this.#page.ask("timeline", ["window", "tracks"], wanted);
    this.#range.shown = this.#answer.window;
    this.#range.update();
    this.#drawTracks();
    this.#drawLegend();
    this.#revealChosen(this.#answer.firstChosen);
    if (!this.#heatMap.element.hidden) await this.#heatMap.update();
  }
}
