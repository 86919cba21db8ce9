// @ts-check
"use strict";

/**
 * @typedef {{name: number, tid: number, down: number[], up: number[]}} Tree
 * @typedef {{title: string, event: string, isTime: boolean, samples: number, leastShare: number, names: string[], kinds: string}} About
 * @typedef {{weight: number, steps: number[], children: TreeNode[]}} TreeNode
 * @typedef {{node: TreeNode, taken: number, isBase: boolean}} Place
 * @typedef {{label: number, weight: number, base: number, parent: Frame | null, places: Place[], children: Frame[] | null}} Frame
 * @typedef {{frame: Frame, left: number, width: number, depth: number}} Bar
 */

(() => {
  const ROW = 18;
  const NARROWEST = 0.4;
  const ALL = -1;

  /** @param {string} id */
  const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
  /** @type {{about: About, trees: Tree[], base: Tree[]}} */
  const { about, trees, base } = JSON.parse(element("data").textContent ?? "");
  const canvas = /** @type {HTMLCanvasElement} */ (element("canvas"));
  const threadChoice = /** @type {HTMLSelectElement} */ (element("thread"));
  const inverted = /** @type {HTMLInputElement} */ (element("inverted"));
  const search = /** @type {HTMLInputElement} */ (element("search"));
  const scroller = element("scroller");
  const names = about.names.map((name) => name.replace(/\u200b$/, ""));

  /** @type {Map<number[], TreeNode>} */
  const decoded = new Map();
  /** @type {((tree: Tree) => boolean)[]} */
  const threadFilters = [];
  /** @type {boolean[]} */
  let isMatch = [];
  /** @type {Bar[]} */
  let bars = [];
  let height = 0;
  /** @type {Frame} */
  let root;
  /** @type {Frame} */
  let zoomed;

  /** Reads a tree without recursion, since a stack can be thousands of frames deep. @param {number[]} numbers */
  function decode(numbers) {
    const known = decoded.get(numbers);
    if (known) return known;
    /** @type {TreeNode} */
    const top = { weight: 0, steps: [], children: [] };
    const open = [{ node: top, left: 1 }];
    for (let at = 0; at < numbers.length; ) {
      while (open[open.length - 1].left === 0) open.pop();
      const parent = open[open.length - 1];
      const end = at + 2 + numbers[at + 1];
      const node = { weight: numbers[at], steps: numbers.slice(at + 2, end), children: [] };
      parent.node.children.push(node);
      parent.left -= 1;
      open.push({ node, left: numbers[end] });
      at = end + 1;
    }
    decoded.set(numbers, top.children[0]);
    return top.children[0];
  }

  /** @param {number} label @param {Frame | null} parent @returns {Frame} */
  const newFrame = (label, parent) => ({ label, weight: 0, base: 0, parent, places: [], children: null });

  /** @param {Frame} frame @param {Place} place */
  function addPlace(frame, place) {
    frame.places.push(place);
    if (place.isBase) frame.base += place.node.weight;
    else frame.weight += place.node.weight;
  }

  /** Merges what lies below a frame in all its trees, the first time that it is needed. @param {Frame} frame */
  function childrenOf(frame) {
    if (frame.children) return frame.children;
    /** @type {Map<number, Frame>} */
    const byLabel = new Map();
    /** @param {TreeNode} node @param {number} taken @param {boolean} isBase */
    const step = (node, taken, isBase) => {
      if (taken === node.steps.length) {
        for (const child of node.children) step(child, 0, isBase);
        return;
      }
      const label = node.steps[taken];
      const child = byLabel.get(label) ?? newFrame(label, frame);
      byLabel.set(label, child);
      addPlace(child, { node, taken: taken + 1, isBase });
    };
    for (const { node, taken, isBase } of frame.places) step(node, taken, isBase);
    // By name, so that two graphs can be compared; from the leaves, the hottest first.
    frame.children = [...byLabel.values()].sort((a, b) =>
      inverted.checked ? b.weight - a.weight : names[a.label] < names[b.label] ? -1 : 1,
    );
    return frame.children;
  }

  function rebuild() {
    root = zoomed = newFrame(ALL, null);
    const isChosen = threadFilters[threadChoice.selectedIndex];
    for (const [list, isBase] of /** @type {[Tree[], boolean][]} */ ([[trees, false], [base, true]])) {
      for (const tree of list.filter(isChosen)) {
        const top = decode(inverted.checked ? tree.up : tree.down);
        const node = inverted.checked ? top : { weight: top.weight, steps: [tree.name], children: [top] };
        addPlace(root, { node, taken: 0, isBase });
      }
    }
    updateSearch();
    layOut(true);
  }

  /** @param {number} weight */
  function amount(weight) {
    if (!about.isTime) return `${weight.toLocaleString("en")} ${about.event}`;
    return Math.abs(weight) >= 1e9 ? `${(weight / 1e9).toFixed(2)} s` : `${(weight / 1e6).toFixed(2)} ms`;
  }

  /** @param {number} weight */
  const percent = (weight) => `${((100 * weight) / (root.weight || 1)).toFixed(2)}%`;

  function updateSearch() {
    const text = search.value;
    /** @type {RegExp | null} */
    let pattern = null;
    try {
      pattern = new RegExp(text, "i");
    } catch {
      // Then it is only text, as `operator(` is.
    }
    isMatch = names.map((name) => text !== "" && (name.includes(text) || (pattern?.test(name) ?? false)));
    let matched = 0;
    const pending = text === "" ? [] : root.places.filter((place) => !place.isBase).map((place) => place.node);
    for (let node = pending.pop(); node; node = pending.pop()) {
      if (node.steps.some((label) => isMatch[label])) matched += node.weight;
      else for (const child of node.children) pending.push(child);
    }
    element("matched").textContent = text === "" ? "" : `Matched: ${about.leastShare > 0 ? "at least " : ""}${percent(matched)}`;
  }

  /** @param {boolean} scrollsToRoot */
  function layOut(scrollsToRoot) {
    const width = scroller.clientWidth;
    /** @type {Frame[]} */
    const ancestors = [];
    for (let frame = zoomed.parent; frame; frame = frame.parent) ancestors.unshift(frame);
    bars = ancestors.map((frame, depth) => ({ frame, left: 0, width, depth }));
    bars.push({ frame: zoomed, left: 0, width, depth: ancestors.length });
    const scale = width / (zoomed.weight || 1);
    for (let index = ancestors.length; index < bars.length; index++) {
      let { left } = bars[index];
      for (const frame of childrenOf(bars[index].frame)) {
        if (frame.weight * scale >= NARROWEST) bars.push({ frame, left, width: frame.weight * scale, depth: bars[index].depth + 1 });
        left += frame.weight * scale;
      }
    }
    height = Math.max((bars[bars.length - 1].depth + 2) * ROW, scroller.clientHeight);
    element("sheet").style.height = `${height}px`;
    if (scrollsToRoot) {
      const hidden = Math.max(0, ancestors.length - 4) * ROW;
      scroller.scrollTop = inverted.checked ? hidden : height - scroller.clientHeight - hidden;
    }
    draw();
    describe(null);
  }

  /** The picture without a script has the same colours. @param {Frame} frame */
  function colour({ label, weight, base: before }) {
    if (isMatch[label]) return "hsl(290,85%,72%)";
    if (base.length > 0) {
      const growth = (weight - before) / Math.max(weight, before);
      return `hsl(${growth > 0 ? 0 : 220},85%,${94 - 34 * Math.abs(growth)}%)`;
    }
    const kind = label === ALL ? "t" : about.kinds[label];
    if (kind === "t" || kind === "n") return "hsl(0,0%,82%)";
    if (kind === "b") return "hsl(212,60%,74%)";
    if (kind === "p") return "hsl(275,60%,74%)";
    let hash = 0;
    for (let index = 0; index < names[label].length; index++) hash = (hash * 31 + names[label].charCodeAt(index)) % 32;
    return kind === "k" ? `hsl(${95 + hash},42%,66%)` : `hsl(${12 + hash},90%,${kind === "i" ? 77 : 64}%)`;
  }

  /** @param {Frame} frame */
  const nameOf = (frame) => (frame.label === ALL ? "all" : names[frame.label]);
  /** @param {Bar} bar */
  const topOf = (bar) => (inverted.checked ? bar.depth * ROW + 4 : height - (bar.depth + 1) * ROW - 4) - scroller.scrollTop;

  function draw() {
    const { clientWidth, clientHeight } = scroller;
    [canvas.width, canvas.height] = [clientWidth * devicePixelRatio, clientHeight * devicePixelRatio];
    [canvas.style.width, canvas.style.height] = [`${clientWidth}px`, `${clientHeight}px`];
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px ui-monospace, 'DejaVu Sans Mono', Menlo, Consolas, monospace";
    const letterWidth = pen.measureText("m").width;
    let isAncestor = true;
    for (const bar of bars) {
      isAncestor &&= bar.frame !== zoomed;
      const top = topOf(bar);
      if (top < -ROW || top > clientHeight) continue;
      pen.globalAlpha = isAncestor ? 0.45 : 1;
      pen.fillStyle = colour(bar.frame);
      pen.fillRect(bar.left, top, bar.width > 2 ? bar.width - 0.7 : bar.width, ROW - 1);
      const room = Math.floor((bar.width - 6) / letterWidth);
      if (room < 3) continue;
      const name = nameOf(bar.frame);
      pen.fillStyle = "#000";
      pen.fillText(name.length <= room ? name : `${name.slice(0, room - 1)}…`, bar.left + 3, top + 13);
    }
  }

  /** @param {MouseEvent} event */
  const frameAt = ({ offsetX: x, offsetY: y }) =>
    bars.find((bar) => x >= bar.left && x < bar.left + bar.width && y >= topOf(bar) && y < topOf(bar) + ROW)?.frame ?? null;

  /** @param {Frame | null} pointedAt */
  function describe(pointedAt) {
    const frame = pointedAt ?? zoomed;
    const change = base.length > 0 ? `, ${frame.weight >= frame.base ? "+" : ""}${amount(frame.weight - frame.base)} against the base` : "";
    const hint = pointedAt || zoomed !== root ? "" : ". Click a frame to zoom in, press Escape to zoom out, or / to search.";
    const omission = hint && about.leastShare > 0 ? ` Frames under ${about.leastShare * 100}% are left out.` : "";
    element("details").textContent = `${nameOf(frame)}: ${amount(frame.weight)}, ${percent(frame.weight)}${change}${hint}${omission}`;
  }

  /** @param {Frame | null} frame */
  function zoom(frame) {
    if (!frame) return;
    zoomed = frame;
    layOut(true);
  }

  function offerThreads() {
    /** @param {(tree: Tree) => boolean} filter */
    const weigh = (filter) => trees.filter(filter).reduce((sum, tree) => sum + tree.down[0], 0);
    const total = weigh(() => true);
    /** @param {string} text @param {(tree: Tree) => boolean} filter */
    const offer = (text, filter) => {
      const option = document.createElementNS("http://www.w3.org/1999/xhtml", "option");
      option.textContent = `${text} (${((100 * weigh(filter)) / (total || 1)).toFixed(1)}%)`;
      threadChoice.append(option);
      threadFilters.push(filter);
    };
    offer("All threads", () => true);
    const weights = new Map([...new Set(trees.map((tree) => tree.name))].map((name) => [name, weigh((tree) => tree.name === name)]));
    for (const [name] of [...weights].sort((a, b) => b[1] - a[1])) {
      offer(names[name], (tree) => tree.name === name);
      // The base's threads have other ids.
      const tids = new Set(base.length > 0 ? [] : trees.filter((tree) => tree.name === name).map((tree) => tree.tid));
      for (const tid of tids.size > 1 ? tids : []) offer(`\u00a0\u00a0${names[name]} ${tid}`, (tree) => tree.name === name && tree.tid === tid);
    }
  }

  // In a picture, the page takes the place of the shapes.
  if (document.getElementById("picture")) {
    element("picture").remove();
    element("page").removeAttribute("display");
    document.documentElement.removeAttribute("viewBox");
    for (const side of ["width", "height"]) document.documentElement.setAttribute(side, "100%");
  }
  element("title").textContent = about.title;
  element("summary").textContent = `${about.samples.toLocaleString("en")} samples of ${about.event}${base.length > 0 ? "; red grew, blue shrank" : ""}`;
  offerThreads();
  threadChoice.addEventListener("change", rebuild);
  inverted.addEventListener("change", rebuild);
  search.addEventListener("input", () => {
    updateSearch();
    draw();
  });
  element("reset").addEventListener("click", () => zoom(root));
  canvas.addEventListener("click", (event) => zoom(frameAt(event)));
  canvas.addEventListener("mousemove", (event) => describe(frameAt(event)));
  canvas.addEventListener("mouseleave", () => describe(null));
  scroller.addEventListener("scroll", draw);
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") zoom(root);
    if (event.key !== "/" || document.activeElement === search) return;
    event.preventDefault();
    search.focus();
  });
  rebuild();
  new ResizeObserver(() => layOut(true)).observe(scroller);
})();
