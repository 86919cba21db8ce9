// Which names a search means in a saved page. `matcher.rs` decides alike for the server.

/** @typedef {{ matches(name: string): boolean, isExactly(name: string): boolean }} Matcher */

/** Whether a name is all of another, but for its return type, its parameters and being inlined. @param {string} name @param {string} wanted */
function isWholeName(name, wanted) {
  for (let start = name.indexOf(wanted); start >= 0; start = name.indexOf(wanted, start + 1)) {
    const [before, after] = [name.slice(0, start), name.slice(start + wanted.length)];
    const beginsName = before === "" || (before.endsWith(" ") && name.includes("(") && !before.endsWith("operator "));
    if (beginsName && (after === "" || after.startsWith("(") || after === " (inlined)")) return true;
  }
  return false;
}

/** `null` if nothing is searched for. Throws for a bad pattern. @param {URLSearchParams} state @returns {Matcher | null} */
export function matcherOf(state) {
  const text = state.get("search") ?? "";
  // It may have been copied from `report`, with its figures and its `[.]` before it.
  const wanted = text.replace(/^.*?\[[.k]\] /, "").trim();
  if (wanted === "") return null;
  if (state.get("match") === "pattern") {
    const pattern = new RegExp(text);
    return { matches: (name) => pattern.test(name), isExactly: () => false };
  }
  if (state.get("match") === "whole") {
    return { matches: (name) => isWholeName(name, wanted), isExactly: (name) => isWholeName(name, wanted) };
  }
  const part = wanted.toLowerCase();
  return {
    matches: (name) => name.toLowerCase().includes(part),
    isExactly: (name) => isWholeName(name.toLowerCase(), part),
  };
}
