// Puts the page together, and draws it anew whenever its address changes.

import { post, serverBackend } from "./backend.js";
import { callsView } from "./calls.js";
import { codeView } from "./code.js";
import { Page } from "./context.js";
import { Details } from "./details.js";
import { button, isBrowserKey, make } from "./dom.js";
import { Filters } from "./filters.js";
import { flameView } from "./flame.js";
import { Header } from "./header.js";
import { orderView } from "./order.js";
import { outlineView } from "./outline.js";
import { savedBackend } from "./saved.js";
import { Search } from "./search.js";
import { Address, QUERY } from "./state.js";
import { tableView } from "./table.js";
import { Timeline } from "./timeline.js";
import { waitsView } from "./waits.js";

/** Each is named after its question. @type {[name: keyof Answers, title: string, create: (page: Page) => View][]} */
const VIEWS = [
  ["flame", "Flame graph", flameView],
  ["order", "Time order", orderView],
  ["table", "Table", tableView],
  ["tree", "Call tree", outlineView],
  ["calls", "Callers", callsView],
  ["code", "Source", codeView],
  ["waits", "Waits", waitsView],
];

/** @param {Page} page @param {keyof Answers} name */
function isOffered({ backend, overview }, name) {
  const hasOrder = overview.duration > 0 && !overview.heap;
  return backend.offers(name) && (name !== "waits" || overview.hasWaits) && (name !== "order" || hasOrder);
}

class App {
  #stage = make("div", { class: "stage", role: "tabpanel" });
  #viewTools = make("div", { class: "view-tools" });
  #message = make("p", { role: "alert" });
  #problem;
  /** @type {View | null} */
  #view = null;
  #isDrawing = false;
  #isOutdated = false;

  /** @param {HTMLElement} root @param {Page} page @param {Part[] | null} parts */
  constructor(root, page, parts) {
    const { address } = page;
    this.root = root;
    this.page = page;
    this.views = VIEWS.filter(([name]) => isOffered(page, name)).map(([name, title, create], index) => {
      const tab = button(title, () => address.go({ view: name, row: null }), {
        role: "tab",
        "data-key": `${index + 1}`,
        title: `${index + 1}`,
      });
      return { name, tab, view: create(page) };
    });
    this.header = new Header(page, parts);
    this.timeline = page.backend.offers("timeline") && page.overview.duration > 0 ? new Timeline(page) : null;
    this.search = new Search(page, () => this.#focusView());
    this.filters = new Filters(page);
    this.details = new Details(page);
    this.#problem = make(
      "div",
      { class: "problem" },
      this.#message,
      button("Start afresh", () => address.clear()),
    );

    const tabs = make("div", { class: "tabs", role: "tablist" }, ...this.views.map(({ tab }) => tab));
    const bar = make("nav", {}, tabs, this.search.tools, this.filters.menu);
    const choices = make("div", { class: "choices" }, this.#viewTools, this.filters.chips);
    const main = make("main", {}, this.#stage, this.search.element);
    root.replaceChildren(this.header.element, this.timeline?.element ?? "", bar, choices, main, this.details.element);

    address.onChange = () => this.draw();
    page.darkMedia.addEventListener("change", address.onChange);
    addEventListener("resize", address.onChange);
    addEventListener("keydown", (event) => this.#onKey(event));
  }

  /** A key does what the control does that is marked with it. @param {KeyboardEvent} event */
  #onKey(event) {
    const isTyping =
      event.target instanceof Element && event.target.matches("input:not([type=checkbox]), select, dialog *");
    if (isBrowserKey(event) || isTyping || event.defaultPrevented) return;
    const marked = [...this.root.querySelectorAll("button")].find((control) => control.dataset.key === event.key);
    if (event.key === "/") this.search.input.select();
    else if (event.key === "i") this.#viewTools.querySelector(/** @type {"input"} */ ("[name=inverted]"))?.click();
    else if (marked) marked.click();
    else return;
    if (event.key === "/") this.search.input.focus();
    else if (marked?.role === "tab") marked.focus();
    event.preventDefault();
  }

  /** @param {View} view */
  #place(view) {
    if (view !== this.#view) this.#viewTools.replaceChildren(view.tools);
    this.#view = view;
    if (view.element.parentNode !== this.#stage) this.#stage.replaceChildren(view.element);
  }

  #focusView() {
    const targets = [...this.#stage.querySelectorAll(/** @type {"div"} */ ("[tabindex]"))];
    targets.find((target) => !target.hidden)?.focus({ preventScroll: true });
  }

  /** @param {unknown} error */
  #showProblem(error) {
    this.#message.textContent = error instanceof Error ? error.message : `${error}`;
    this.#stage.replaceChildren(this.#problem);
    return null;
  }

  async #drawOnce() {
    const { address, backend } = this.page;
    const current = this.views.find(({ name }) => name === address.text("view")) ?? this.views[0];
    this.root.style.colorScheme = this.page.palette().isDark ? "dark" : "light";
    for (const { tab } of this.views) tab.setAttribute("aria-selected", `${tab === current.tab}`);
    this.search.showState();
    this.#place(current.view);
    await this.search.find(current.name === "table" ? null : current.view);
    const shown = await current.view.update().catch((error) => this.#showProblem(error));
    // The keys go to the view once what had them is gone, such as the view before or a chip, or has chosen it.
    if (document.activeElement?.matches("body, :root, [role=tab][aria-selected=true]") ?? true) this.#focusView();
    const match = this.search.show(current.view, shown);
    const isOfAnyThreads =
      ["flame", "tree"].includes(current.name) || (current.name === "table" && !address.text("by"));
    this.header.show(shown?.answer ?? null, backend.isLive || isOfAnyThreads);
    this.filters.show(shown?.answer ?? null);
    this.details.show(shown && { ...shown, selected: shown.selected ?? match });
    await this.timeline?.update().catch((error) => shown && this.#showProblem(error));
  }

  /** Changes that come while answers are awaited are drawn together, after those. */
  async draw() {
    this.#isOutdated = true;
    if (this.#isDrawing) return;
    this.#isDrawing = true;
    this.root.setAttribute("aria-busy", "true");
    try {
      while (this.#isOutdated) {
        this.#isOutdated = false;
        await this.#drawOnce();
      }
    } finally {
      this.#isDrawing = false;
      this.root.setAttribute("aria-busy", "false");
    }
  }
}

/** In a picture, the page takes the place of the shapes. */
function replacePicture() {
  const picture = document.getElementById("picture");
  if (!picture) return;
  picture.remove();
  document.getElementById("page")?.removeAttribute("display");
  document.documentElement.removeAttribute("viewBox");
  for (const side of ["width", "height"]) document.documentElement.setAttribute(side, "100%");
}

/** @param {HTMLElement} root */
async function startApp(root) {
  replacePicture();
  /** @type {SavedData | null} */
  const saved = JSON.parse(document.getElementById("data")?.textContent ?? "null");
  /** @type {Overview} */
  const overview = saved?.overview ?? (await (await post("ask/overview", new URLSearchParams())).json());
  const address = new Address(overview.firstState, saved ? [...QUERY, "apart", "window", "tracks", "heat"] : []);
  const page = new Page(address, saved ? savedBackend(saved) : serverBackend(), overview);
  await new App(root, page, saved?.parts ?? null).draw();
}

const appRoot = /** @type {HTMLElement} */ (document.getElementById("app"));
startApp(appRoot).catch((error) =>
  appRoot.replaceChildren(make("p", { class: "problem", role: "alert" }, error.message)),
);
