// Usage: node bench.mjs TITLE RECORDING. Prints a row of the table of benchmarks.

import { readFileSync } from "node:fs";
import { launch, serve, Tab } from "./driver.mjs";

const RUNS = 3;
const [title, recording] = process.argv.slice(2);

const option = (name) => (tab) => tab.page.$eval(`[name=${name}]`, (input) => input.click()).then(() => tab.settle());
const keys =
  (...pressed) =>
  (tab) =>
    tab.press(...pressed);
/** In this order, each on the state that the one before has left. */
const ACTIONS = {
  "go to the hottest bar": keys("t"),
  zoom: keys("Enter"),
  "zoom out": keys("Escape"),
  invert: keys("i"),
  "turn upright": keys("i"),
  "drag a range": (tab) => tab.drag(".body .lane", [0.05, 0.5], [0.95, 0.5]),
  "fold recursion": option("no-recursion"),
  "unfold it": option("no-recursion"),
  "time order": keys("2"),
  table: keys("3"),
  "select a row": keys("ArrowDown"),
  callers: keys("c"),
  source: keys("s"),
  "call tree": keys("4"),
  "bottom up": keys("i"),
  "top down": keys("i"),
  "flame graph": keys("1"),
  search: (tab) => tab.page.focus("[type=search]").then(() => tab.type("e")),
  "end the search": (tab) => tab.press("Escape").then(() => tab.page.focus(".scroller")),
  focus: keys("f"),
  back: (tab) => tab.travel(-1),
  "heat map": option("heat"),
  waits: keys("7"),
  "choose a thread": (tab) => tab.click(".timeline .body .name"),
};

const median = (numbers) => numbers.toSorted((a, b) => a - b)[Math.floor(numbers.length / 2)];

async function timed(work) {
  const started = performance.now();
  const result = await work();
  return [performance.now() - started, result];
}

/** In the page: notes how long it is from the last input to the frame that shows all its results. */
function watchLatency() {
  const app = document.getElementById("app");
  let inputTime = 0;
  for (const type of ["keydown", "pointerup", "click", "popstate"]) {
    addEventListener(type, (event) => (inputTime = event.timeStamp), { capture: true });
  }
  const note = () => (window.latency = performance.now() - inputTime);
  const noteIfDone = () => app.ariaBusy === "false" && requestAnimationFrame(() => setTimeout(note));
  new MutationObserver(noteIfDone).observe(app, { attributeFilter: ["aria-busy"] });
}

const browser = await launch("chromium");
const times = Object.fromEntries(["first", ...Object.keys(ACTIONS)].map((name) => [name, []]));
let megabytes = 0;
for (let run = 0; run < RUNS; run++) {
  const [first, [viewer, tab]] = await timed(async () => {
    const viewer = await serve("-i", recording);
    return [viewer, await Tab.open(browser, viewer.address)];
  });
  times.first.push(first);
  await tab.page.evaluate(watchLatency);
  for (const [name, act] of Object.entries(ACTIONS)) {
    await tab.page.evaluate(() => (window.latency = 0));
    await act(tab);
    await tab.settle();
    times[name].push(await tab.page.evaluate(() => window.latency));
    if (await tab.page.$(".problem")) throw new Error(`${name}: ${await tab.text(".problem")}`);
  }
  megabytes = readFileSync(`/proc/${viewer.pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1] / 1024;
  await tab.page.close();
  await viewer.stop();
}
await browser.close();

const actions = Object.keys(ACTIONS).map((name) => [name, median(times[name])]);
actions.sort((a, b) => b[1] - a[1]);
const [slowest, longest] = actions[0];
const usual = median(actions.map(([, time]) => time));
const cells = [
  title,
  `${(median(times.first) / 1000).toFixed(2)} s`,
  `${usual.toFixed(0)} ms`,
  `${longest.toFixed(0)} ms, ${slowest}`,
  `${megabytes.toFixed(0)} MB`,
];
console.log(`| ${cells.join(" | ")} |`);
