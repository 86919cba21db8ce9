// The whole state of the page, which is the fragment of its address. Nothing else decides what is shown.

/** What chooses threads. */
export const THREAD_CHOICES = ["pid", "tid", "comm"];
/** The changes that undo those. */
export const ALL_THREADS = Object.fromEntries(THREAD_CHOICES.map((name) => [name, null]));

/** What chooses the samples and shapes their stacks. */
export const QUERY = [
  ...["event", "range", ...THREAD_CHOICES, "focus", "drop", "hide", "fold"],
  ...["no-recursion", "no-inlined", "no-native", "no-kernel"],
];

/** What a heap allocated within the range, and still held at its end. */
export const HELD_BYTES = "held-bytes";
/** These have only the time at which their process ended, so a range means nothing to them. */
export const TIMELESS_EVENTS = ["peak-bytes", "leaked-bytes"];

/** Browsers refuse to change the address more often than about this, in milliseconds. */
const LEAST_PAUSE = 120;

/** @typedef {Record<string, string | string[] | boolean | null>} Changes `null` and `false` remove a name. */

/** @param {number} key */
export function keyText(key) {
  return key.toString(36);
}

export class Address {
  #state = new URLSearchParams();
  #first;
  #fixed;
  #lastWrite = -Infinity;
  /** @type {number | undefined} */
  #lateWrite;
  onChange = () => {};

  /** @param {string} first For an address without a state. @param {string[]} fixed What stays as it is in `first`. */
  constructor(first, fixed) {
    this.#first = new URLSearchParams(first);
    this.#fixed = fixed;
    this.#read();
    addEventListener("hashchange", () => {
      this.#read();
      this.onChange();
    });
  }

  #read() {
    clearTimeout(this.#lateWrite);
    this.#lateWrite = undefined;
    this.#state = new URLSearchParams(location.hash.slice(1) || this.#first);
    this.#apply(Object.fromEntries(this.#fixed.map((name) => [name, this.#first.getAll(name)])));
  }

  /** @param {Changes} changes */
  #apply(changes) {
    for (const [name, value] of Object.entries(changes)) {
      this.#state.delete(name);
      const values = value === true ? ["1"] : [value || []].flat();
      for (const each of values) this.#state.append(name, each);
    }
    // Without anything in it, an address would mean the first state again.
    if (!this.#state.has("view")) this.#state.set("view", "flame");
    this.#state.sort();
  }

  #fragment() {
    return `#${this.#state.toString().replaceAll("%2C", ",")}`;
  }

  #write() {
    clearTimeout(this.#lateWrite);
    this.#lateWrite = undefined;
    this.#lastWrite = performance.now();
    history.replaceState(null, "", this.#fragment());
  }

  /** Makes a step that Back undoes. @param {Changes} changes */
  go(changes) {
    if (this.#lateWrite !== undefined) this.#write();
    const before = this.#fragment();
    this.#apply(changes);
    if (this.#fragment() !== before) history.pushState(null, "", this.#fragment());
    this.onChange();
  }

  /** For what is too small to be a step, such as a move of the selection. @param {Changes} changes */
  adjust(changes) {
    this.#apply(changes);
    if (performance.now() - this.#lastWrite > LEAST_PAUSE) this.#write();
    else this.#lateWrite ??= setTimeout(() => this.#write(), LEAST_PAUSE);
    this.onChange();
  }

  /** Goes to the state that has nothing chosen. */
  clear() {
    this.go(
      Object.fromEntries(
        [...this.#state.keys()].filter((name) => !this.#fixed.includes(name)).map((name) => [name, null]),
      ),
    );
  }

  /** @param {string} name */
  text(name) {
    return this.#state.get(name) ?? "";
  }

  /** @param {string} name */
  all(name) {
    return this.#state.getAll(name);
  }

  /** A name's values with one more, unless they have it. @param {string} name @param {string} value */
  allAnd(name, value) {
    return [...new Set([...this.all(name), value])];
  }

  /** Each as `tid:12`. */
  chosenThreads() {
    return THREAD_CHOICES.flatMap((name) => this.all(name).map((value) => `${name}:${value}`));
  }

  /** @param {string} name */
  isOn(name) {
    return this.text(name) === "1";
  }

  /** Of a value such as `1x2.k3`. @param {string} name */
  keys(name) {
    return this.text(name)
      .split(".")
      .filter(Boolean)
      .map((word) => parseInt(word, 36));
  }

  /** Of a value such as `0.5,1.25`, in nanoseconds. @param {string} name @returns {Pair | null} */
  times(name) {
    const [start, end] = this.text(name)
      .split(",")
      .map((text) => Math.round(Number(text) * 1e9));
    return start < end ? [start, end] : null;
  }

  /** The query, and these names too. @param {string[]} names @param {Record<string, string>} [more] */
  question(names, more = {}) {
    const wanted = [...QUERY, "part", "relative", ...names];
    return new URLSearchParams([
      ...[...this.#state].filter(([name]) => wanted.includes(name)),
      ...Object.entries(more),
    ]);
  }

  whole() {
    return new URLSearchParams(this.#state);
  }
}

/** The value for a range of times. @param {Pair} times */
export function timesText(times) {
  return times.map((time) => (Math.round(time) / 1e9).toFixed(9).replace(/\.?0*$/, "")).join(",");
}
