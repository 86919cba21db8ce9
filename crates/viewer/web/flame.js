// The flame graph, upright and inverted.

import { Bars, kindsOf, selectedBar } from "./bars.js";
import { NO_PLACE } from "./context.js";
import { button, checkbox, make } from "./dom.js";
import { keyText } from "./state.js";
import { follow, hashAfter, wayTo, weightBeyond, weightOf } from "./tree.js";

/** Of the width. The server sends nothing narrower. */
const NARROWEST_BAR = 1 / 3000;

/** @typedef {Bar & { node: TreeNode }} FlameBar */

/** @param {TreeNode} node @param {number} left @param {number} width @returns {FlameBar} */
function barOf(node, left, width) {
  const { label, depth, total, own, hash } = node;
  return { label, text: "all", depth, left, width, total, own, id: hash, node };
}

/** @param {TreeNode} zoomed */
function layOutFlame(zoomed) {
  const whole = weightOf(zoomed) || 1;
  /** @type {FlameBar[]} */
  const bars = wayTo(zoomed)
    .slice(0, -1)
    .map((node) => ({ ...barOf(node, 0, 1), isOutside: true }));
  const pending = [barOf(zoomed, 0, 1)];
  for (let bar = pending.pop(); bar; bar = pending.pop()) {
    bars.push(bar);
    const drawn = bar.node.children.filter((child) => weightOf(child) / whole >= NARROWEST_BAR);
    let left = bar.left;
    for (const child of drawn) {
      pending.push(barOf(child, left, weightOf(child) / whole));
      left += weightOf(child) / whole;
    }
    // Left empty, this would look like time in the caller itself.
    const width = weightBeyond(bar.node, drawn) / whole;
    const text = "Frames that are too narrow to draw";
    if (width >= NARROWEST_BAR)
      bars.push({ ...barOf(bar.node, left, width), label: null, text, isBlur: true, depth: bar.depth + 1 });
  }
  return bars;
}

/** Of all bars that match. Recursion counts again, so it is a bound. @param {Bar[]} bars @param {import("./context.js").Page} page */
function drawnWeight(bars, page) {
  return bars.reduce((sum, bar) => sum + (page.isMatch(bar.label) ? weightOf(bar) : 0), 0);
}

/** @param {TreeNode} node */
function zoomText(node) {
  return wayTo(node)
    .flatMap(({ label }) => (label ? [keyText(label.key)] : []))
    .join(".");
}

/** The controls that the flame graph and the call tree share. @param {import("./context.js").Page} page @param {string} title */
export function directionTools({ address, backend, overview }, title) {
  const inverted = checkbox(title, "inverted", (isOn) => address.go({ inverted: isOn, ...NO_PLACE }));
  const apart = checkbox("By thread name", "apart", (isOn) => address.go({ apart: isOn ? "1" : "0", ...NO_PLACE }));
  function update() {
    inverted.input.checked = address.isOn("inverted");
    apart.input.checked = address.text("apart") ? address.isOn("apart") : overview.keepsThreadsApart;
    apart.element.hidden = !backend.isLive || inverted.input.checked;
  }
  return { elements: [inverted.element, apart.element], update };
}

/** @param {import("./context.js").Page} page @returns {View} */
export function flameView(page) {
  const { address } = page;
  /** @type {{ root: TreeNode | null, zoomed: TreeNode | null, bars: FlameBar[] }} */
  let laidOut = { root: null, zoomed: null, bars: [] };
  const canvas = new Bars("Flame graph", {
    select: (bar) => address.adjust(page.selecting(bar.label, bar.id)),
    zoom: (bar) =>
      address.go({ ...page.selecting(bar.label, bar.id), zoom: zoomText(/** @type {FlameBar} */ (bar).node) }),
    zoomOut: () => address.go({ zoom: null }),
  });
  const direction = directionTools(page, "Inverted");
  const hottest = button("Hottest", () => canvas.step((bar) => (bar.isBlur ? 0 : bar.own[0] + bar.own[1]), 1), {
    title: "Go to the bar with the most samples of its own, and then to the next (t)",
    "data-key": "t",
  });
  const reset = button("Reset zoom", () => address.go({ zoom: null }), { title: "Escape" });

  async function update() {
    direction.update();
    const answer = await page.ask("flame", ["inverted", "apart", "zoom"]);
    const zoomed = follow(answer.root, address.keys("zoom"));
    if (answer.root !== laidOut.root || zoomed !== laidOut.zoomed) {
      laidOut = { root: answer.root, zoomed, bars: layOutFlame(zoomed) };
      canvas.arrange(laidOut.bars, !address.isOn("inverted"), zoomed.depth);
    }
    reset.setAttribute("aria-disabled", `${zoomed === answer.root}`);
    const bar = selectedBar(laidOut.bars, page);
    canvas.show({ palette: page.palette(), units: page.units(answer), isMatch: page.isMatch, selected: bar });
    return {
      answer,
      selected: bar?.label ? { label: bar.label, amounts: bar, where: "this bar" } : null,
      kinds: kindsOf(laidOut.bars),
      drawnMatches: zoomed === answer.root ? drawnWeight(laidOut.bars, page) : undefined,
    };
  }

  /** @param {number} step @param {number[]} way */
  function stepToMatch(step, way) {
    const place = canvas.stepToMatch(step);
    if (place !== null || way.length === 0) return place ?? "none is in this graph";
    address.go({
      zoom: way.map(keyText).join("."),
      function: keyText(way[way.length - 1]),
      at: keyText(way.reduce(hashAfter, 0)),
    });
    return "zoomed to one";
  }

  const tools = make("div", { class: "tools" }, ...direction.elements, hottest, reset);
  return { element: canvas.element, tools, update, stepToMatch };
}
