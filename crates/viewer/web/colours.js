// The colours of what is drawn on canvases. Those of the rest are in the style sheet.

/** Hue, saturation and lightness on a light page, and by how much the hue varies. `picture.rs` has the same. */
const KIND_COLOURS = {
  native: [14, 90, 67, 24],
  inlined: [14, 90, 83, 24],
  kernel: [95, 42, 68, 24],
  jit: [162, 50, 66, 24],
  interpreted: [44, 75, 64, 12],
  blocked: [212, 60, 74, 0],
  preempted: [265, 60, 78, 0],
  thread: [0, 0, 82, 0],
  other: [0, 0, 82, 0],
};

export class Palette {
  /** @param {boolean} isDark */
  constructor(isDark) {
    this.isDark = isDark;
    this.text = "#15171a";
    this.outline = isDark ? "#fff" : "#000";
    this.blur = isDark ? "#565c66" : "#c4c9d0";
    this.match = this.#colour(305, 90, 76);
    /** Running, preempted, blocked. */
    this.states = isDark ? ["#e58a45", "#a187e8", "#2f4763"] : ["#ee8434", "#8d6ae0", "#c6dbf2"];
    /** All live bytes, and those that were allocated within the range. */
    this.live = isDark ? ["#3f6391", "#8fbaff"] : ["#a3c4ec", "#1a63d6"];
  }

  /** @param {number} hue @param {number} saturation @param {number} lightness */
  #colour(hue, saturation, lightness) {
    return this.isDark
      ? `hsl(${hue},${saturation * 0.7}%,${lightness - 11}%)`
      : `hsl(${hue},${saturation}%,${lightness}%)`;
  }

  /** @param {Kind} kind @param {number} [key] A label's, so that neighbours differ a little. */
  ofKind(kind, key = 12) {
    const [hue, saturation, lightness, spread] = KIND_COLOURS[kind];
    return this.#colour(hue + Math.floor(((key % 24) * spread) / 24), saturation, lightness);
  }

  /** @param {number} growth From -1 to 1. */
  ofGrowth(growth) {
    return growth === 0 ? this.#colour(0, 0, 86) : this.#colour(growth > 0 ? 0 : 220, 85, 88 - 22 * Math.abs(growth));
  }

  /** @param {number} share From 0 to 1. */
  ofHeat(share) {
    const strength = share === 0 ? 0 : 0.12 + 0.88 * share;
    return this.isDark
      ? `hsl(${10 + 25 * strength},${85 * strength}%,${15 + 47 * strength}%)`
      : `hsl(${40 - 32 * strength},90%,${98 - 54 * strength}%)`;
  }
}
