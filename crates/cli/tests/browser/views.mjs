// The views that need a server.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { it } from "node:test";
import { setTimeout } from "node:timers/promises";
import { serve, shell, Tab } from "./driver.mjs";
import { MARKUP, reported } from "./recordings.mjs";

/** Runs a test in a new tab of a new viewer. */
export function viewing(rig, flags, test) {
  return async () => {
    const viewer = await serve(...flags.split(" "));
    try {
      const tab = await Tab.open(rig.browser, viewer.address);
      await test(tab, viewer);
      await tab.page.close();
    } finally {
      await viewer.stop();
    }
  };
}

/** Checks the table against the command at the foot of the page, and gives that. */
async function checkTable(tab) {
  const command = await tab.text(".command");
  const expected = reported(command);
  const rows = await tab.rows("Table");
  const isNamed = (name) => !name.startsWith("[") && rows.filter((row) => row[5] === name).length === 1;
  const compared = rows.filter((row) => isNamed(row[5]));
  assert.ok(compared.length > 0, command);
  for (const [own, , total, , , name] of compared)
    assert.deepEqual({ name, total, own }, { name, ...expected.get(name) });
  return command;
}

async function tablesEqualReports(tab) {
  await tab.click("[role=tab]", "Table");
  assert.equal((await tab.rows("Table"))[0][5], "hot_leaf");
  await checkTable(tab);
  await tab.drag(".body .lane", [0.3, 0.5], [1.001, 0.5]);
  await tab.click(".timeline .body .name", "two");
  assert.match(await checkTable(tab), /--time '\+0\.\d+,\+[0-9.]+' --tid \d+$/);
  await tab.click(".options summary");
  await tab.click("label", "Shares of what is chosen");
  await tab.click("label", "Hide inlined");
  assert.match(await checkTable(tab), /--percentage relative --no-inline$/);
  await tab.travel(-1);
  for (const group of ["library", "file"]) {
    await tab.choose("Rows", group);
    await checkTable(tab);
  }
  await tab.click(".chip button[aria-label^='Remove: Thread']");
  await tab.choose("Rows", "thread");
  assert.ok((await tab.rows("Table")).some((row) => row[3].startsWith(MARKUP)));
  assert.equal(await tab.page.$("#x"), null);
}

async function keysReachEveryView(tab) {
  const { total, own } = reported("oxperf report -i two.data").get("hot_leaf");
  await tab.press("3", "ArrowDown", "c");
  assert.match(await tab.text(".middle"), new RegExp(`hot_leaf.*Total ${total}.*Self ${own}`));
  assert.deepEqual(
    (await tab.rows("Called by")).map((row) => [row[0], row[2]]),
    [[total, "middle"]],
  );

  await tab.press("s", "t");
  const line = await tab.text("[aria-label=Source] [aria-selected=true]");
  const [, lineOwn, number] = line.match(/^(\S+) \S+ (\d+) .*the hot line/);
  assert.ok(parseFloat(lineOwn) > 0.8 * parseFloat(own) && parseFloat(lineOwn) <= parseFloat(own), line);
  const ofLine = await tab.page.$$eval(".of-line", (rows) => rows.map((row) => row.innerText));
  assert.ok(
    ofLine.some((text) => /mul|madd/.test(text)) && !ofLine.some((text) => /call|\bbl\b/.test(text)),
    `${number}: ${ofLine}`,
  );

  await tab.press("f", "4");
  const names = async () => (await tab.rows("Call tree")).map((row) => row[4]);
  assert.equal((await names())[1], "hot_leaf");
  assert.ok((await names()).includes("inlined_loop (inlined)"));
  await tab.press("Home", "ArrowLeft");
  const closed = await names();
  assert.notEqual(closed[1], "hot_leaf");
  await tab.reload();
  assert.deepEqual(await names(), closed);
  await tab.press("i");
  assert.deepEqual(
    (await tab.rows("Call tree"))[0].slice(2).filter((_, index) => index !== 1),
    [own, "hot_leaf"],
  );

  await tab.page.focus("[aria-label^=From]");
  await tab.type("0.05");
  await tab.press("Tab");
  await tab.type("0.1");
  await tab.press("Enter");
  assert.match(await tab.address(), /range=0\.05,0\.1&/);
  await tab.travel(-2);
  assert.equal(await tab.page.$eval("[aria-label^=To]", (input) => input.value), "");

  await tab.page.focus("[aria-label=Timeline]");
  await tab.press("ArrowRight", "ArrowRight", "Shift+ArrowRight", "ArrowDown", "Enter", "z");
  assert.match(await tab.address(), /range=([0-9.,]+)&tid=\d+&view=tree&window=\1$/);
}

async function anInlinedFunctionInFocusHasTheSelf(tab) {
  await tab.press("3", "/");
  await tab.type("inlined_loop");
  await tab.press("ArrowDown", "ArrowDown", "f", "/", "Escape");
  const selves = (await tab.rows("Table")).map((row) => [Number(row[4]), row[5]]);
  assert.equal(selves[0][1], "inlined_loop (inlined)");
  assert.match(
    await tab.text(".summary"),
    new RegExp(` in ${selves.reduce((sum, [samples]) => sum + samples, 0)} samples`),
  );
}

async function aWaitLeadsToItsWaker(tab) {
  const listed = shell("oxperf waits -i wall.data --json --comms victim --top 1");
  const { duration, waker } = JSON.parse(listed);
  await tab.click("[role=tab]", "Waits");
  await tab.click("[aria-label=Waits] .row", "want");
  assert.ok((await tab.text(".story h2")).includes(`waited ${(duration / 1e6).toFixed(1)} ms`));
  // Only root records wakers.
  await tab.click(".story button", waker ? "Go to the waker" : "Go to the wait");
  assert.match(await tab.text(".caption"), waker ? /^hog / : /^victim /);
  await tab.press("/");
  await tab.type(waker ? "hog_the_gate" : "want_the_gate");
  await tab.press("Enter");
  assert.match(await tab.text("footer"), /_the_gate/);
  await tab.press("Escape");
  await tab.click("[role=tab]", "Table");
  await checkTable(tab);

  await tab.click("[role=tab]", "Table");
  await tab.press("/");
  await tab.type("_the_gate");
  await tab.press("ArrowDown", "ArrowDown", "s", "/", "Escape");
  const sumOf = (rows) => rows.reduce((sum, row) => sum + (parseFloat(row[1]) || 0), 0);
  const instructions = await tab.rows("Instructions");
  const whole = parseFloat((await tab.text("footer .figure b")).split(" ")[0]);
  assert.ok(
    Math.abs(sumOf(instructions) - whole) <= 0.005 * (instructions.length + 1),
    `${sumOf(instructions)} ${whole}`,
  );
  await tab.click("[role=tab]", "Table");

  await tab.click("label", "Heat map");
  await tab.drag(".heat-map canvas", [0.01, 0.03], [0.01, 0.09]);
  assert.match(await tab.address(), /range=0\.02,0\.1&/);
  await tab.choose("Threads", "");
  await tab.choose("Event", "offcpu-time");
  assert.match(await tab.text(".summary"), /of offcpu-time/);
  assert.equal(
    (await tab.rows("Table")).find((row) => row[5] === "[blocked]")[3],
    (await tab.text(".summary")).split(" of ")[0],
  );
}

async function aSavedViewNeedsNoServer(tab, viewer, rig) {
  await tab.click(".timeline .body .name", "two");
  await tab.click("[role=tab]", "Source");
  const [source, summary] = [await tab.rows("Source"), await tab.text(".summary")];
  await tab.click("button", "Save");
  for (
    let turn = 0;
    turn < 400 && !(existsSync("profile.html") && shell("tail -1 profile.html").includes("</html>"));
    turn++
  )
    await setTimeout(50);
  await viewer.stop();
  await tab.page.bringToFront();
  await tab.click("[role=tab]", "Table");
  assert.match(await tab.text(".problem"), /the server does not answer/);

  const saved = await Tab.open(rig.browser, `file://${process.cwd()}/profile.html`);
  assert.deepEqual([await saved.rows("Source"), await saved.text(".summary")], [source, summary]);
  assert.ok((await saved.rows("Timeline")).length >= 2);
  await saved.click("[role=tab]", "Table");
  const { total, own } = reported("oxperf report -i two.data --comms two").get("hot_leaf");
  const [first] = await saved.rows("Table");
  assert.deepEqual([first[5], first[2], first[0]], ["hot_leaf", total, own]);
  await saved.page.close();
}

async function warningsAndThemesAreShown(tab) {
  assert.match(await tab.text(".notices.warning"), /stacks were shortened by `--max-stack`/);
  assert.match(await tab.text(".command"), /--max-stack=2/);
  const paper = () => tab.page.$eval("#app", (app) => getComputedStyle(app).backgroundColor);
  const before = await paper();
  await tab.click("[aria-label='Light or dark']");
  await tab.reload();
  assert.deepEqual([before, await paper()].sort(), ["rgb(255, 255, 255)", "rgb(27, 29, 33)"]);
}

export function testViews(rig) {
  it("has the report's figures for what is chosen by mouse", viewing(rig, "-i two.data", tablesEqualReports));
  it("reaches every view by keyboard", viewing(rig, "-i two.data", keysReachEveryView));
  it("gives self to an inlined function in focus", viewing(rig, "-i two.data", anInlinedFunctionInFocusHasTheSelf));
  it("leads from a wait to its waker", viewing(rig, "-i wall.data", aWaitLeadsToItsWaker));
  it(
    "saves a view",
    viewing(rig, "-i two.data", (tab, viewer) => aSavedViewNeedsNoServer(tab, viewer, rig)),
  );
  it("shows warnings, and is light or dark", viewing(rig, "-i two.data --max-stack 2", warningsAndThemesAreShown));
}
