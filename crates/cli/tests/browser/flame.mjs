// What holds for the flame graph both in the viewer and in a page that stands alone.

import assert from "node:assert/strict";
import { it } from "node:test";
import { shell, Tab } from "./driver.mjs";
import { MARKUP, reported } from "./recordings.mjs";
import { viewing } from "./views.mjs";

const BAR_ROW = 18;

/** A point in an upright graph that is not scrolled. */
async function pointAt(tab, share, depth) {
  const { x, width, bottom } = await tab.box(".scroller canvas");
  return [x + share * width, bottom - (depth + 0.5) * BAR_ROW];
}

/** The name and the colour of the bar there. */
async function barAt(tab, share, depth) {
  const [x, y] = await pointAt(tab, share, depth);
  await tab.page.mouse.move(x, y);
  const colour = await tab.page.$eval(
    ".scroller canvas",
    (canvas, x, y) => {
      const { left, top } = canvas.getBoundingClientRect();
      // Above the letters.
      return [...canvas.getContext("2d").getImageData(x - left, y - top - 7, 1, 1).data];
    },
    x,
    y,
  );
  return { name: await tab.text(".tip .full-name"), colour };
}

async function selfIsTheReports(tab) {
  const { total, own } = reported("oxperf report -i two.data").get("hot_leaf");
  await tab.press("i", "t");
  assert.match(await tab.text(".selection"), new RegExp(`Self ${own} .* hot_leaf`));
  await tab.press("i", "/");
  await tab.type("[.] inlined_loop (inlined) ");
  await tab.press("Enter");
  assert.match(
    await tab.text(".selection"),
    /inlined: its self counts for the function around it.*inlined_loop \(inlined\)/,
  );
  assert.match(await tab.text("footer .legend"), /native inlined/);
  await tab.press("Escape");
  await tab.type("hot_leaf");
  assert.deepEqual(await tab.rows("Matching functions"), [[total, own, "hot_leaf"]]);
  assert.equal(await tab.page.$("#x"), null);
}

async function theAddressHasTheState(tab) {
  assert.equal((await barAt(tab, 0.3, 1)).name, MARKUP);
  await tab.clickAt(...(await pointAt(tab, 0.3, 1)));
  // The last of the callees of `spin` is `middle`, which leaves `cool_leaf` out of sight.
  await tab.press("/");
  await tab.type("middle");
  await tab.press("Enter", "Escape");
  await tab.page.focus(".scroller");
  await tab.press("ArrowLeft", "Enter");
  assert.match(await tab.text(".selected-name"), /^cool_leaf/);
  const widest = async () => {
    await tab.page.focus(".scroller");
    await tab.press("t");
    return (await tab.text(".selected-name")).split(" ")[0];
  };
  const isZoomed = async () => !(await tab.page.$("[title=Escape][aria-disabled=true]"));
  await tab.press("/");
  await tab.type("leaf");
  await tab.reload();
  assert.deepEqual([await isZoomed(), await tab.page.$eval("[type=search]", (input) => input.value)], [true, "leaf"]);
  await tab.page.focus("[type=search]");
  await tab.press("Escape");
  await tab.choose("Threads", "comm:two");
  await tab.page.focus(".scroller");
  await tab.press("Home");
  assert.deepEqual([await isZoomed(), await widest()], [true, "cool_leaf"]);
  const ofTwo = await tab.text(".summary");

  await tab.click("label", "Inverted");
  const controls = () =>
    tab.page.$$eval("[aria-label=Threads], [name=inverted]", ([threads, inverted]) => [
      threads.value,
      inverted.checked,
    ]);
  await tab.travel(-2);
  assert.deepEqual([await controls(), await isZoomed()], [["", false], true]);
  assert.notEqual(await tab.text(".summary"), ofTwo);
  await tab.travel(2);
  assert.deepEqual([await controls(), await tab.text(".summary")], [["comm:two", true], ofTwo]);
}

async function searchesAreExactHoweverMuchIsDrawn(tab) {
  const expected = reported("oxperf report -i deep.data");
  const found = async (text) => {
    await tab.page.$eval("[type=search]", (input) => (input.focus(), input.select()));
    await tab.type(text);
    return (await tab.rows("Matching functions")).map(([total, , name]) => `${name} ${total}`);
  };
  const listed = (...names) => names.map((name) => `${name} ${expected.get(name).total}`);
  assert.deepEqual(await found("f12_5"), listed("f12_5", "f12_51"));
  assert.match(await tab.text(".matches p"), /^2 functions match/);
  assert.deepEqual(await found("[blocked]"), []);
  await tab.choose("How to match", "whole");
  assert.deepEqual(await found("tip"), listed("tip"));
  assert.ok((await tab.text(".matches p")).includes(expected.get("tip").total));
  await tab.choose("How to match", "pattern");
  assert.deepEqual(await found("_5.$"), listed("f12_51"));
  await found("(");
  assert.match(await tab.text(".matches p"), /regular expression|parenthe/i);

  // The graph is far higher than the window.
  await tab.press("Escape");
  await tab.page.mouse.move(...(await pointAt(tab, 0.3, 0)));
  assert.equal(await tab.text(".tip .full-name"), "all");
  await tab.page.mouse.wheel({ deltaY: -40 });
  await tab.page.waitForFunction(() => document.querySelector(".tip .full-name").textContent !== "all");
  const scrolled = () =>
    tab.page.$eval(".scroller", (scroller) => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight);
  await tab.type("^left$");
  await tab.press("Enter");
  assert.ok((await scrolled()) > 10 * BAR_ROW);
  assert.match(await tab.text(".selected-name"), /^left/);

  await found("^tip$");
  assert.match(await tab.text(".matches"), /Most of it is in bars that are too narrow/);
  await found("^f12_5$");
  await tab.click("[role=tab]", "Call tree");
  await tab.press("Home", "ArrowLeft", "n");
  assert.match(await tab.text("[aria-label='Call tree'] [aria-selected=true]"), /f12_5\b/);
}

async function whatHasVanishedIsSeen(tab) {
  const [gone, same] = [await barAt(tab, 0.2, 1), await barAt(tab, 0.9, 1)];
  assert.deepEqual([gone.name, same.name], [MARKUP, "two"]);
  assert.ok(gone.colour[2] > gone.colour[0] + 60, `${gone.colour}`);
  assert.equal(new Set(same.colour.slice(0, 3)).size, 1, `${same.colour}`);
  await tab.click("[role=tab]", "Table");
  const [first] = await tab.rows("Table");
  assert.match(`${first[0]} ${first[7]}`, /^−.* ms hot_leaf$/);
}

async function figuresStayInANarrowWindow(tab) {
  await tab.page.setViewport({ width: 400, height: 700 });
  await tab.press("t");
  const boxes = await tab.page.$$eval("footer .figure, [role=tab], header button", (all) =>
    all.map((each) => each.getBoundingClientRect().toJSON()),
  );
  assert.ok(boxes.length > 4 && boxes.every((box) => box.left >= 0 && box.right <= 400 && box.bottom <= 700));
  assert.equal(await tab.page.$eval("#app", (app) => app.scrollWidth - app.clientWidth), 0);
}

/** The same test in the viewer and in a file. */
function inBoth(rig, title, flags, test, file = "page.html") {
  it(`${title}, in the viewer`, viewing(rig, flags, test));
  it(`${title}, in ${file}`, async () => {
    shell(`oxperf flame ${flags} -o ${file}`);
    const tab = await Tab.open(rig.browser, `file://${process.cwd()}/${file}`);
    await test(tab);
    await tab.page.close();
  });
}

export function testFlameGraphs(rig) {
  inBoth(rig, "gives self to the report's functions", "-i two.data", selfIsTheReports, "picture.svg");
  inBoth(rig, "keeps its state in the address", "-i two.data", theAddressHasTheState);
  inBoth(rig, "lists what a search matches", "-i deep.data", searchesAreExactHoweverMuchIsDrawn);
  inBoth(rig, "shows what has vanished", "-i faster.data --diff two.data", whatHasVanishedIsSeen);
  inBoth(rig, "fits a narrow window", "-i two.data", figuresStayInANarrowWindow);
  it("has the report's shares for a selection, and says what that is", async () => {
    shell("oxperf flame -i two.data --comms two -o page.html");
    const tab = await Tab.open(rig.browser, `file://${process.cwd()}/page.html#view=table`);
    assert.equal(
      (await tab.rows("Table"))[0][0],
      reported("oxperf report -i two.data --comms two").get("hot_leaf").own,
    );
    assert.equal(await tab.text(".chip"), "--comms=two");
    await tab.page.close();
  });
  it("was searched in a page that lacks some stacks", () => {
    assert.equal(shell(`oxperf flame -i deep.data -o page.html; grep -c '"isWhole":false' page.html`), "1\n");
  });
}
