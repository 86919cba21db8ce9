// The live bytes of a heap. `host/heap_views/server.rs` builds the recording, and says what is in it.

import assert from "node:assert/strict";
import { it } from "node:test";
import { viewing } from "./views.mjs";

/** How much of the graph's height is filled at the highest, between two shares of its width. */
function filled(tab, from, to) {
  const measure = (canvas, from, to) => {
    const [left, width] = [from * canvas.width, (to - from) * canvas.width].map(Math.round);
    const { data } = canvas.getContext("2d").getImageData(left, 0, width, canvas.height);
    const firstOpaque = data.findIndex((value, index) => index % 4 === 3 && value === 255);
    return 1 - Math.floor(firstOpaque / 4 / width) / canvas.height;
  };
  return tab.page.$eval(".live-bytes canvas", measure, from, to);
}

async function aRangeOfLiveBytesFindsTheLeak(tab) {
  assert.equal(await tab.text(".summary"), "126 MiB allocated (exact)");
  assert.doesNotMatch(await tab.text("#app"), /Time order|Heat map/);
  assert.equal(await tab.text(".live-bytes"), "Live bytes at most 22.9 MiB 8 MiB 16 MiB 24 MiB");
  // The spike lasts for a tenth of a pixel.
  assert.ok((await filled(tab, 0.29, 0.31)) > 0.9 && (await filled(tab, 0.32, 0.4)) < 0.35);

  await tab.press("2");
  await tab.drag(".live-bytes .lane", [0.2, 0.5], [0.6, 0.5]);
  assert.equal(await tab.text(".summary"), "3.50 MiB allocated in the range and still held at its end (exact)");
  const owned = (await tab.rows("Table")).slice(0, 2).map((row) => `${row[4]} ${row[1]}`);
  assert.deepEqual(owned, ["remember 2.50 MiB", "serve 1.00 MiB"]);

  await tab.choose("Event", "leaked-bytes");
  assert.equal(await tab.text(".summary"), "6.25 MiB leaked (exact)");
}

export function testHeaps(rig) {
  it("finds a leak in a range of live bytes", viewing(rig, "-i heap.data", aRangeOfLiveBytesFindsTheLeak));
}
