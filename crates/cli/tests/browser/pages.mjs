// Usage: node pages.mjs BROWSER, in a folder that has only `heap.data`, with `oxperf`, `workload` and `stalls` on the PATH.

import { after, before, describe } from "node:test";
import { launch } from "./driver.mjs";
import { testFlameGraphs } from "./flame.mjs";
import { testHeaps } from "./heap.mjs";
import { record } from "./recordings.mjs";
import { testViews } from "./views.mjs";

describe("pages", () => {
  const rig = {};
  before(async () => {
    record();
    rig.browser = await launch(process.argv[2]);
  });
  after(() => rig.browser?.close());
  testViews(rig);
  testFlameGraphs(rig);
  testHeaps(rig);
});
