// The longest waits, and who ended each.

import { button, checkbox, make } from "./dom.js";
import { gauge, nameCell } from "./figures.js";
import { counted, duration, grouped, period } from "./format.js";
import { Grid } from "./grid.js";
import { ALL_THREADS, timesText } from "./state.js";

/** @typedef {import("./context.js").Page} WaitsPage */

const WAKINGS = {
  thread: "Woken by",
  exit: "Ended by the exit of",
  interrupt: "Woken by",
  holder: "The CPU was held by",
};

/** @param {Party} party */
function partyText({ name, tid, function: where }) {
  return where === null ? name : `${name} (${tid})`;
}

/** Shows what a thread did during a wait. @param {WaitsPage} page @param {Wait} wait @param {Party} party */
function jumpTo({ address, overview }, { time: [start, end] }, { tid }) {
  const margin = (end - start) / 2;
  const window = timesText([Math.max(0, start - margin), Math.min(overview.duration, end + margin)]);
  const threads = { ...ALL_THREADS, tid: `${tid}`, tracks: null };
  address.go({
    view: "order",
    range: timesText([start, end]),
    window,
    event: null,
    focus: null,
    drop: null,
    ...threads,
  });
}

/** @param {WaitsPage} page @param {Party} party */
function stackList(page, { stack, depth }) {
  const items = stack.map(([name, kind]) => make("li", {}, nameCell({ name, kind, library: "" }, page.palette())));
  if (depth > stack.length)
    items.push(make("li", { class: "quiet" }, `and ${counted(depth - stack.length, "caller")}`));
  return make("ol", {}, ...items);
}

/** A wait and its waker, then that one's own wait, and so on. @param {WaitsPage} page @param {Wait} first */
function storyOf(page, first) {
  const heading = (
    /** @type {string} */ text,
    /** @type {string} */ action,
    /** @type {Wait} */ wait,
    /** @type {Party} */ party,
  ) =>
    make(
      "h2",
      {},
      text,
      " ",
      page.backend.isLive && party.function !== null ? button(action, () => jumpTo(page, wait, party)) : "",
    );
  const parts = [];
  for (let wait = /** @type {Wait | null} */ (first); wait; wait = wait.waker?.waited ?? null) {
    const { waiter, waker } = wait;
    const waited = `${partyText(waiter)} ${wait === first ? "waited" : "had itself waited"} ${duration(wait.length)}`;
    parts.push(heading(waited, "Go to the wait", wait, waiter));
    const cut = wait.isCut ? ", and goes on beyond that" : "";
    const doubt = wait.isUncertain ? ". Records were lost meanwhile, so it may have run in between" : "";
    parts.push(
      make("p", { class: "quiet" }, `${wait.reason}, ${period(wait.time)}${cut}${doubt}`),
      stackList(page, waiter),
    );
    if (!waker) break;
    parts.push(
      heading(`${WAKINGS[waker.kind]} ${partyText(waker)}`, "Go to the waker", wait, waker),
      stackList(page, waker),
    );
    const pastimes = waker.meanwhile.map(([name, state, length]) =>
      make("li", {}, `${duration(length)} ${state} in ${name}`),
    );
    if (pastimes.length > 0)
      parts.push(make("p", { class: "quiet" }, "Meanwhile it spent"), make("ol", {}, ...pastimes));
  }
  return parts;
}

/** @param {WaitsPage} page @returns {View} */
export function waitsView(page) {
  const { address } = page;
  /** @type {Wait[]} */
  let waits = [];
  const placeOf = (/** @type {Wait} */ wait) => `${wait.waiter.tid}.${wait.time[1]}`;

  /** @param {number} index */
  function activate(index) {
    const { waker, waiter } = waits[index];
    if (page.backend.isLive) jumpTo(page, waits[index], waker && waker.kind !== "interrupt" ? waker : waiter);
  }

  const grid = new Grid("Waits", { move: (index) => address.adjust({ wait: placeOf(waits[index]) }), activate });
  const story = make("div", { class: "story", tabindex: "0", role: "region", "aria-label": "The selected wait" });
  const idle = checkbox("Idle threads too", "idle", (isOn) => address.go({ idle: isOn }));
  const caption = make("span", { class: "caption quiet" });

  async function update() {
    idle.input.checked = address.isOn("idle");
    idle.element.hidden = !page.backend.isLive;
    const answer = await page.ask("waits", ["idle"]);
    const { entries, count, idleCount, hasWakers } = answer;
    waits = entries.map((entry) => entry.longest);
    const selected = Math.max(
      0,
      waits.findIndex((wait) => placeOf(wait) === address.text("wait")),
    );
    const text = (/** @type {string} */ title) => ({ title, width: "minmax(9em, 1fr)" });
    grid.show({
      columns: [
        { title: "Longest", width: "6em", style: "number" },
        { title: "Count", width: "4.4em", style: "number" },
        { title: "In all", width: "6em", style: "number" },
        { title: "For", width: "6em" },
        ...["Thread", "In", "Ended by"].map(text),
      ],
      count: entries.length,
      cells(index) {
        const { longest, count, total } = entries[index];
        const figures = [
          gauge(duration(longest.length), longest.length / entries[0].longest.length),
          grouped(count),
          duration(total),
        ];
        return [
          ...figures,
          longest.reason,
          partyText(longest.waiter),
          longest.waiter.function ?? "",
          longest.waker ? partyText(longest.waker) : "",
        ];
      },
      selected,
      whenEmpty: "No single wait is chosen. Those that were very short are stored only as sums.",
    });
    story.replaceChildren(...(waits[selected] ? storyOf(page, waits[selected]) : []));
    const remarks = [
      count > entries.length ? `the longest ${entries.length} of ${grouped(count)}` : "",
      idleCount > 0 ? `${grouped(idleCount)} kinds of wait of idle threads are left out` : "",
      hasWakers ? "" : "the recording has no wakers",
    ];
    caption.textContent = caption.title = remarks.filter(Boolean).join("; ");
    // These are not the figures of `report`.
    return { answer: { ...answer, scope: { ...answer.scope, command: null } }, selected: null };
  }

  const element = make("div", { class: "beside" }, grid.element, story);
  return { element, tools: make("div", { class: "tools" }, idle.element, caption), update };
}
