// What the pages are tried on, and what `report` says of it.

import { fileURLToPath } from "node:url";
import { shell } from "./driver.mjs";

/** As a thread's name, it would make an element if it were ever taken for markup. */
export const MARKUP = "<b id=x>]]>";

const CLIMB = fileURLToPath(new URL("../programs/climb.c", import.meta.url));

export function record() {
  shell(`
    record() { oxperf record -q -N --call-graph auto "$@"; }
    record -F 2000 -o two.data -- sh -c 'workload named 160 "${MARKUP}"; workload named 80 two'
    record -F 2000 -o faster.data -- sh -c 'workload named 80 two'
    record --wall -o wall.data stalls mutex
    gcc -fno-omit-frame-pointer '${CLIMB}' -o climb
    oxperf record -q -N -g -e page-faults:u -c 1 -o deep.data ./climb`);
}

/** By name: the total and the self, as they are printed. `command` is an `oxperf report`, of whose tables the first counts. */
export function reported(command) {
  const rows = new Map();
  const [, table] = shell(`${command} --stdio -g none ${command.includes("--sort") ? "" : "--sort sym"} -t '|'`).split(
    "# Samples",
  );
  for (const line of table.split("\n").filter((line) => /^ *[0-9]/.test(line))) {
    const [total, own, name] = line.split("|").map((cell) => cell.trim());
    rows.set(name.replace(/^\[[.k]\] /, ""), {
      total: `${parseFloat(total).toFixed(2)}%`,
      own: `${parseFloat(own).toFixed(2)}%`,
    });
  }
  return rows;
}
