// Shortens the names of functions so that the function's own part is the last to go.

/** What a compiler adds after a dot, which is no name within a scope. */
const COMPILER_SUFFIX = /^(\d+|cold|isra|constprop|part|llvm|lto_priv|localalias|so)\b/;

/** Stands for each letter in brackets. */
const BLANK = "\0";

/** The name with each bracketed part blanked out, so that places in it stay the same. @param {string} name */
function outsideBrackets(name) {
  let depth = 0;
  // The signs of an operator open and close nothing.
  const plain = name.replace(/operator\s*(\(\)|\[\]|[-<>=]+)|->/g, (operator) => "_".repeat(operator.length));
  return plain.replace(/./gs, (letter) => {
    if ("<([{".includes(letter)) depth += 1;
    const shown = depth > 0 ? BLANK.repeat(letter.length) : letter;
    if (">)]}".includes(letter) && depth > 0) depth -= 1;
    return shown;
  });
}

/** Where each scope begins, and last where the function's own name does. @param {string} name @param {string} outside */
function startsOfParts(name, outside) {
  const starts = [0];
  for (const separator of outside.matchAll(outside.includes("::") ? /::/g : /[./]/g)) {
    const start = separator.index + separator[0].length;
    const rest = name.slice(start);
    if (!(separator[0] === "." && COMPILER_SUFFIX.test(rest)) && !/^(\{|func\d|$)/.test(rest)) starts.push(start);
  }
  // A return type is set off by a space, before the parameters.
  const afterType = outside.slice(starts.at(-1)).match(/^(?!operator )[^\0]*(\0+[*&]*)? (?=[\w~]+\0)/);
  if (afterType && name.includes("(")) starts.push(starts[starts.length - 1] + afterType[0].length);
  return starts;
}

/** @param {string} name @returns {[scopes: string, own: string]} */
export function splitName(name) {
  const start = startsOfParts(name, outsideBrackets(name)).at(-1);
  return [name.slice(0, start), name.slice(start)];
}

/** Ways to write a name, the longest first. The last is the function's own part alone. @param {string} name */
export function spellings(name) {
  const outside = outsideBrackets(name);
  const starts = startsOfParts(name, outside);
  const ownStart = starts[starts.length - 1];
  const plainEnd = ownStart + outside.slice(ownStart).search(/ ?\0|$/);
  // Parameters and template arguments go, but a closure's braces are its name.
  const end = plainEnd + (name.slice(plainEnd).match(/^(\{+[^}]*\}+(::)?)+/)?.[0].length ?? 0);
  const bare = end > ownStart && !name.startsWith("[") ? end : name.length;
  return [name, ...starts.slice(-3).map((start) => name.slice(start, bare))];
}
