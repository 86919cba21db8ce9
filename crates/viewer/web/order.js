// One thread's stacks in the order of time.

import { Bars, kindsOf, selectedBar } from "./bars.js";
import { currentAlone } from "./context.js";
import { counted, duration } from "./format.js";
import { button, make } from "./dom.js";
import { timeAxis } from "./axis.js";
import { timesText } from "./state.js";

/** @typedef {Bar & { time: Pair }} CallBar */

/** @param {Answers["order"]} answer */
function layOutCalls({ calls, labels, shown: [first, last] }) {
  /** @type {CallBar[]} */
  const bars = [];
  for (let next = 0; next < calls.length; next += 6) {
    const [label, depth, start, end, total, own] = calls.slice(next, next + 6);
    bars.push({
      label: labels[label] ?? null,
      text: "Calls that are too short to draw",
      isBlur: label < 0,
      depth,
      left: (start - first) / (last - first),
      width: (end - start) / (last - first),
      total: [total, 0],
      own: [own, 0],
      id: (Math.imul(end % 2 ** 31, 8191) + depth) >>> 0,
      time: [start, Math.max(end, start + 1) + 1],
    });
  }
  return bars;
}

/** @param {import("./context.js").Page} page @returns {View} */
export function orderView(page) {
  const { address, backend } = page;
  /** @type {{ answer: Answers["order"] | null, bars: CallBar[] }} */
  let laidOut = { answer: null, bars: [] };
  const zoomOut = () => backend.isLive && address.go({ range: null });
  const canvas = new Bars("Calls in the order of time", {
    select: (bar) => address.adjust(page.selecting(bar.label, bar.id)),
    zoom(bar) {
      const range = backend.isLive ? timesText(/** @type {CallBar} */ (bar).time) : address.text("range");
      address.go({ ...page.selecting(bar.label, bar.id), range });
    },
    zoomOut,
  });
  const caption = make("span", { class: "caption" });
  const axis = make("div");
  const element = make("div", { class: "stacked" }, axis, canvas.element);

  async function update() {
    const answer = await page.ask("order", [], { columns: `${Math.ceil(element.clientWidth / 200) * 100}` });
    if (answer !== laidOut.answer) {
      laidOut = { answer, bars: layOutCalls(answer) };
      canvas.arrange(laidOut.bars, false, 0);
    }
    const { thread, chosenThreads } = answer;
    const among = chosenThreads > 1 ? `, the busiest of ${counted(chosenThreads, "thread")}` : "";
    caption.textContent = `${thread.name} (${thread.tid})${among}`;
    axis.replaceChildren(timeAxis(answer.shown, element.clientWidth));
    const alone = currentAlone(answer);
    const bar = /** @type {CallBar | null} */ (selectedBar(laidOut.bars, page));
    canvas.show({
      palette: page.palette(),
      units: page.units(alone),
      isMatch: page.isMatch,
      selected: bar,
    });
    const where = bar ? `these ${duration(bar.time[1] - bar.time[0])}` : "";
    return {
      answer: alone,
      selected: bar?.label ? { label: bar.label, amounts: bar, where } : null,
      kinds: kindsOf(laidOut.bars),
    };
  }

  const tools = make(
    "div",
    { class: "tools" },
    caption,
    backend.isLive ? button("Whole time", zoomOut, { title: "Escape" }) : "",
  );
  return {
    element,
    tools,
    update,
    stepToMatch: (step) => canvas.stepToMatch(step) ?? "none is long enough to be drawn",
  };
}
