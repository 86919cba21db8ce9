// The top of the page: what is shown, the choice of an event and of threads, and the recording's warnings.

import { post } from "./backend.js";
import { partCalled, partOfThread } from "./choice.js";
import { NO_PLACE } from "./context.js";
import { button, make, menu } from "./dom.js";
import { byteSize, counted } from "./format.js";
import { helpDialog } from "./help.js";
import { ALL_THREADS, HELD_BYTES, TIMELESS_EVENTS } from "./state.js";

/** @param {Overview} overview */
function noticeList({ notices, hasStacks }) {
  const noStacks = {
    isWarning: false,
    text: "the recording has no call graphs, so each stack has one frame\nhelp: record with `--call-graph auto`",
  };
  const all = hasStacks ? notices : [...notices, noStacks];
  if (all.length === 0) return "";
  const warnings = all.filter((notice) => notice.isWarning).length;
  const counts = [
    warnings && counted(warnings, "warning"),
    all.length - warnings && counted(all.length - warnings, "note"),
  ];
  const first = all.find((notice) => notice.isWarning) ?? all[0];
  const summary = make(
    "summary",
    {},
    make("b", {}, counts.filter(Boolean).join(", ")),
    ` ${first.text.split("\n")[0]}`,
  );
  const items = all.map(({ isWarning, text }) => make("li", {}, `${isWarning ? "warning" : "note"}: ${text}`));
  return make("details", { class: warnings > 0 ? "notices warning" : "notices" }, summary, make("ul", {}, ...items));
}

/**
 * A thread is offered only beside another of its name.
 * @param {string[]} names @param {{ tid: number, name: string }[]} threads @returns {[string, string][]}
 */
function threadOptions(names, threads) {
  const ofName = (/** @type {string} */ name) => {
    const alike = threads.filter((thread) => thread.name === name);
    const single = alike.length > 1 ? alike.map(({ tid }) => [partOfThread(tid), `\u00a0\u00a0${name} (${tid})`]) : [];
    return /** @type {[string, string][]} */ ([[partCalled(name), name], ...single]);
  };
  return [["", "All threads"], ...names.flatMap(ofName)];
}

/** What follows an amount of one of a heap's measures. @param {string} event @param {boolean} hasRange */
function heapWords(event, hasRange) {
  /** @type {Record<string, string>} */
  const words = {
    "allocated-bytes": "allocated",
    "peak-bytes": "held at each process's peak",
    "leaked-bytes": "leaked",
    [HELD_BYTES]: hasRange ? "allocated in the range and still held at its end" : "still held at the end",
  };
  return words[event] ?? event;
}

/**
 * Numbers of samples say nothing of a heap, so it tells how exact the amount is.
 * @param {import("./format.js").Units} units @param {string} words @param {number} interval
 */
function heapSummary(units, words, interval) {
  const { chosen, margin } = units.scope;
  const amount = units.amount(chosen[0]);
  if (interval === 1) return `${amount} ${words} (exact)`;
  const sampling = `sampled every ${byteSize(interval)}`;
  if (chosen[0] === 0) return `${amount} ${words} (${sampling})`;
  return `${amount} ± ${units.amount(margin ?? 0)} ${words} (95% confidence, ${sampling})`;
}

export class Header {
  #summary = make("span", { class: "summary quiet", role: "status" });
  #events;
  #threads;
  #others = make("option", { value: "others", hidden: "" }, "Chosen threads");
  #page;

  /** @param {import("./context.js").Page} page @param {Part[] | null} parts Those of a saved page. */
  constructor(page, parts) {
    const { address, overview } = (this.#page = page);
    const events = overview.events.map(
      ({ name, state }) => /** @type {[string, string]} */ ([name, state ? `\u00a0\u00a0only ${state}` : name]),
    );
    this.#events = menu("Event", events, (event) => this.#chooseEvent(event));
    this.#events.hidden = parts !== null || events.length < 2;
    const names = parts ? [...new Set(parts.flatMap(({ name }) => name ?? []))] : overview.threadNames;
    const threads =
      parts?.flatMap(({ name, tid }) => (name === null || tid === null ? [] : [{ name, tid }])) ?? overview.threads;
    this.#threads = menu("Threads", threadOptions(names, threads), (part) => this.#chooseThreads(part));
    this.#threads.append(this.#others);
    this.#threads.hidden = names.length < 2 && threads.length < 2;

    const help = helpDialog(parts === null);
    const save = button("Save", () => this.#save(), { title: "Save this view as a page that needs no server" });
    const theme = button("◐", () => address.adjust({ theme: page.palette().isDark ? "light" : "dark" }), {
      "aria-label": "Light or dark",
      title: "Light or dark",
    });
    const keys = button("?", () => help.showModal(), { "aria-label": "Keys", title: "Keys (?)", "data-key": "?" });
    const tools = make("div", { class: "tools" }, this.#events, this.#threads, parts ? "" : save, theme, keys);
    const title = make("h1", { title: overview.title }, overview.title);
    this.element = make(
      "header",
      {},
      make("div", { class: "top" }, title, this.#summary, tools),
      noticeList(overview),
      help,
    );
  }

  /** @param {string} event */
  #chooseEvent(event) {
    const isTimeless = this.#page.overview.heap && TIMELESS_EVENTS.includes(event);
    this.#page.address.go({ event, ...NO_PLACE, ...(isTimeless ? { range: null } : {}) });
  }

  /** @param {string} part */
  #chooseThreads(part) {
    const { address, backend } = this.#page;
    const [name, ...value] = part.split(":");
    address.go(backend.isLive ? { ...ALL_THREADS, ...(part ? { [name]: value.join(":") } : {}) } : { part });
  }

  async #save() {
    try {
      const page = await (await post("save", this.#page.address.whole())).blob();
      const link = make("a", { href: URL.createObjectURL(page), download: "profile.html" });
      link.click();
      // The browser reads it only once the user has said where it goes.
      setTimeout(() => URL.revokeObjectURL(link.href), 600_000);
    } catch (error) {
      this.#summary.textContent = `Not saved: ${/** @type {Error} */ (error).message}`;
    }
  }

  /** @param {Answer | null} answer @param {boolean} canChooseThreads */
  show(answer, canChooseThreads) {
    const { address, backend, overview } = this.#page;
    const chosen = address.chosenThreads();
    this.#threads.value = backend.isLive ? chosen.join(" ") : canChooseThreads ? address.text("part") : "";
    if (this.#threads.selectedIndex < 0) this.#threads.value = this.#others.value;
    this.#threads.disabled = !canChooseThreads;
    if (!answer) return;
    const { scope } = answer;
    const units = this.#page.units(answer);
    this.#events.value = scope.event;
    const share = scope.chosen[0] === scope.totals[0] ? "" : `, ${units.amount(scope.totals[0])} in all`;
    const event = overview.heap
      ? heapWords(scope.event, address.times("range") !== null)
      : scope.isTime
        ? `of ${scope.event}`
        : scope.event;
    const comparison = `${overview.recordings[1]} → ${overview.recordings[0]}: ${units.figure(scope.chosen)} ${event}`;
    const samples = overview.lacksSamples ? "" : ` in ${counted(scope.samples, "sample")}`;
    const alone = overview.heap
      ? heapSummary(units, `${event}${share}`, overview.heap.interval)
      : `${units.amount(scope.chosen[0])} ${event}${samples}${share}`;
    this.#summary.textContent = this.#summary.title = scope.isComparison ? comparison : alone;
  }
}
