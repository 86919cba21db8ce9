// What the pages are tried on, and what `report` says of it.

import { writeFileSync } from "node:fs";
import { shell } from "./driver.mjs";

/** As a thread's name, it would make an element if it were ever taken for markup. */
export const MARKUP = "<b id=x>]]>";

// `f12_5` is a part of `f12_51`. The stacks of `climb` are deep, and so many that a page cannot hold them all.
const SCRIPT = `
import random, sys, time
def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: sum(range(500))
def f12_5(): burn(0.02)
def f12_51(): burn(0.06)
def left(depth): climb(depth)
def right(depth): climb(depth)
def tip(): burn(0.001)
def climb(depth): random.choice([left, right])(depth - 1) if depth else tip()
sys.setrecursionlimit(9000)
f12_5(); f12_51()
for _ in range(300): climb(900)
`;

export function record() {
  writeFileSync("deep.py", SCRIPT);
  shell(`
    record() { oxperf record -q -N --call-graph auto "$@"; }
    record -F 2000 -o two.data -- sh -c 'workload named 160 "${MARKUP}"; workload named 80 two'
    record -F 2000 -o faster.data -- sh -c 'workload named 80 two'
    record --wall -o wall.data stalls mutex
    record -F 2000 -o deep.data /usr/bin/python3 deep.py`);
}

/** By name: the total and the self, as they are printed. `command` is an `oxperf report`, of whose tables the first counts. */
export function reported(command, key = "sym") {
  const rows = new Map();
  const [, table] = shell(`${command} --stdio -g none -s ${key} -t '|'`).split("# Samples");
  for (const line of table.split("\n").filter((line) => /^ *[0-9]/.test(line))) {
    const [total, own, name] = line.split("|").map((cell) => cell.trim());
    rows.set(name.replace(/^\[[.k]\] /, ""), {
      total: `${parseFloat(total).toFixed(2)}%`,
      own: `${parseFloat(own).toFixed(2)}%`,
    });
  }
  return rows;
}
