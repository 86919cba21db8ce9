// Numbers as people read them.

/** @param {number} nanoseconds */
export function duration(nanoseconds) {
  if (nanoseconds === 0) return "0";
  if (nanoseconds >= 1e9) return `${(nanoseconds / 1e9).toFixed(nanoseconds >= 1e11 ? 1 : 3)} s`;
  return `${(nanoseconds / 1e6).toFixed(nanoseconds >= 1e6 ? 1 : 3)} ms`;
}

/** As `ByteSize` shows them. @param {number} bytes */
export function byteSize(bytes) {
  const power = Math.floor(Math.log2(Math.max(1, bytes)) / 10);
  const number = bytes / 1024 ** power;
  const decimals = power === 0 || number >= 99.95 ? 0 : number >= 9.995 ? 1 : 2;
  return `${number.toFixed(decimals)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

/** @param {number} number */
export function grouped(number) {
  return number.toLocaleString("en");
}

/** @param {number} number @param {string} noun */
export function counted(number, noun) {
  return `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** Seconds from the start, with as many digits as tell apart times that are `step` apart. @param {number} time @param {number} step */
export function moment(time, step) {
  return (time / 1e9).toFixed(Math.max(0, Math.min(9, 9 - Math.floor(Math.log10(step)))));
}

/** @param {Pair} times */
export function period([start, end]) {
  const step = (end - start) / 100;
  return `${moment(start, step)} to ${moment(end, step)} s`;
}

/** The figures of one answer. */
export class Units {
  /** @param {Scope} scope @param {boolean} isRelative Whether shares are of what is chosen, rather than of all threads. */
  constructor(scope, isRelative) {
    this.scope = scope;
    this.whole = isRelative ? scope.chosen[0] : scope.totals[0];
  }

  /** @param {number} value */
  amount(value) {
    if (this.scope.isBytes) return byteSize(value);
    return this.scope.isTime ? duration(value) : grouped(value);
  }

  /** Of the current recording, as `report` prints it. @param {number} value */
  share(value) {
    const percent = (100 * value) / (this.whole || 1);
    // Exactly halfway, `toFixed` rounds up, and `report` to the even digit.
    const isHalfway = Number.isInteger(percent * 8) && (percent * 100) % 2 === 0.5;
    return `${(isHalfway ? percent - 0.005 : percent).toFixed(2)}%`;
  }

  /** @param {Pair} pair */
  change([after, before]) {
    return after === before ? "0" : `${after > before ? "+" : "−"}${this.amount(Math.abs(after - before))}`;
  }

  /**
   * From -1 for what has vanished to 1 for what is new. It is 0 for a change of under a twentieth, and for one within two
   * standard deviations of what sampling gives by chance.
   * @param {Pair} pair
   */
  growth([after, before]) {
    const least = Math.max(Math.max(after, before) / 20, 2 * Math.sqrt((after + before) * this.scope.usualPeriod));
    return Math.abs(after - before) <= least ? 0 : (after - before) / Math.max(after, before);
  }

  /** @param {Pair} pair */
  figure(pair) {
    if (!this.scope.isComparison) return `${this.share(pair[0])} (${this.amount(pair[0])})`;
    return `${this.change(pair)} (${this.amount(pair[1])} → ${this.amount(pair[0])})`;
  }
}
