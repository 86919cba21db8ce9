// The list of keys.

import { button, make } from "./dom.js";

/** Each says whether it needs a server. @type {[keys: string, meaning: string, isLive: boolean][]} */
const KEYS = [
  ["1 to 7", "The views, in the order of their tabs", false],
  ["Arrows", "Select a bar or a row; in the call tree, open and close", false],
  ["Home, End", "The root of a flame graph, and the tip of its widest stack", false],
  ["Enter, click", "Zoom to a bar. Shift+click only selects it", false],
  ["Escape", "Zoom out; in the search box, clear it, and then leave it", false],
  ["/", "Search. Enter or n goes to the next match, and with Shift back", false],
  ["t", "The bar with the most samples of its own, and then the next", false],
  ["i", "Invert the graph or the tree", false],
  ["c, s", "The selected function's callers and callees; its source", true],
  ["f, h, d, l", "Focus on it, hide it, drop its stacks, fold its library", true],
  ["Enter in a table", "Callers of a function, the graph of a thread, the waker of a wait", true],
  ["Timeline", "Drag for a range, or move one with ← and →, and its end with Shift", true],
  ["", "Enter or a click chooses a thread. Space or Ctrl+click adds one", true],
  ["z, Shift+z", "Zoom the timeline to the range, and out", true],
];

/** @param {boolean} isLive */
export function helpDialog(isLive) {
  const offered = KEYS.filter(([, , needsServer]) => isLive || !needsServer);
  const list = make("dl", {}, ...offered.flatMap(([keys, meaning]) => [make("dt", {}, keys), make("dd", {}, meaning)]));
  const shares =
    "Shares are of all threads in the range, as in oxperf report. The address has the whole state: Back undoes a step.";
  const dialog = make(
    "dialog",
    { "aria-label": "Keys" },
    make("h2", {}, "Keys"),
    list,
    make("p", { class: "quiet" }, shares),
  );
  dialog.append(button("Close", () => dialog.close()));
  return dialog;
}
