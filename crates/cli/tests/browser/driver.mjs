// Drives the real pages in a real browser, as a person would: by the pointer and the keyboard, and by what is on the screen.

import { spawn, execFileSync } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

// Unlike `import`, this looks along NODE_PATH.
const puppeteer = createRequire(import.meta.url)("puppeteer-core");

export function shell(script) {
  return execFileSync("sh", ["-ec", script], { encoding: "utf8", stdio: "pipe", maxBuffer: 1 << 28 });
}

/** `name` is `chromium` or `firefox-esr`. Downloads go to the current folder. */
export function launch(name) {
  const isFirefox = name.startsWith("firefox");
  const offline = ["--disable-gpu", "--disable-quic", "--disable-component-update"];
  return puppeteer.launch({
    browser: isFirefox ? "firefox" : "chrome",
    executablePath: shell(`command -v ${name}`).trim(),
    args: isFirefox ? [] : [...offline, ...(process.getuid() === 0 ? ["--no-sandbox"] : [])],
    ...(isFirefox
      ? { extraPrefsFirefox: { "browser.download.folderList": 2, "browser.download.dir": process.cwd() } }
      : { downloadBehavior: { policy: "allow", downloadPath: process.cwd() } }),
  });
}

/** Starts `oxperf view` with some flags. */
export async function serve(...flags) {
  const server = spawn("oxperf", ["view", "--no-open", ...flags], { stdio: ["ignore", "pipe", "pipe"] });
  let said = "";
  server.stderr.on("data", (text) => (said += text));
  const ended = once(server, "close");
  const [address] = await Promise.race([once(createInterface(server.stdout), "line"), ended]);
  if (typeof address !== "string") throw new Error(`the viewer did not start: ${said}`);
  return { address, pid: server.pid, stop: () => server.kill() && ended };
}

export class Tab {
  /** What the page's script has thrown. */
  errors = [];

  static async open(browser, address, size = { width: 1280, height: 800 }) {
    const tab = new Tab();
    tab.page = await browser.newPage();
    tab.page.on("pageerror", (error) => tab.errors.push(error.message));
    await tab.page.setViewport(size);
    await tab.page.goto(address);
    await tab.settle();
    return tab;
  }

  /** Waits until all that was asked for is drawn. */
  async settle() {
    await this.page.evaluate(async () => {
      const frame = () => new Promise(requestAnimationFrame);
      do await frame();
      while (!document.querySelector("#app[aria-busy=false], #app > .problem"));
      await frame();
    });
    if (this.errors.length > 0) throw new Error(this.errors.join("\n"));
  }

  /** Keys such as `Enter` and `Shift+ArrowLeft`. */
  async press(...keys) {
    for (const chord of keys) {
      const [key, modifier] = chord.split(/(?<=.)\+/).reverse();
      if (modifier) await this.page.keyboard.down(modifier);
      await this.page.keyboard.press(key);
      if (modifier) await this.page.keyboard.up(modifier);
      await this.settle();
    }
  }

  async type(text) {
    await this.page.keyboard.type(text);
    await this.settle();
  }

  /** Where the first of some elements is that has a text. */
  async box(selector, text = "") {
    const find = (elements, text) => {
      const element = elements.find((element) => element.checkVisibility() && element.textContent.includes(text));
      element?.scrollIntoView({ block: "nearest" });
      return element?.getBoundingClientRect().toJSON();
    };
    const box = await this.page.$$eval(selector, find, text);
    if (!box) throw new Error(`no ${selector} with "${text}" in:\n${await this.text("#app")}`);
    return box;
  }

  async clickAt(x, y) {
    await this.page.mouse.click(x, y);
    await this.settle();
  }

  async click(selector, text) {
    const { x, y, width, height } = await this.box(selector, text);
    await this.clickAt(x + Math.min(width / 2, 40), y + height / 2);
  }

  /** Between two points of an element, which are shares of its width and its height. */
  async drag(selector, from, to) {
    const { x, y, width, height } = await this.box(selector);
    await this.page.mouse.move(x + from[0] * width, y + from[1] * height);
    await this.page.mouse.down();
    await this.page.mouse.move(x + to[0] * width, y + to[1] * height, { steps: 3 });
    await this.page.mouse.up();
    await this.settle();
  }

  async choose(menu, value) {
    await this.page.select(`select[aria-label="${menu}"]`, value);
    await this.settle();
  }

  /** -1 is Back, and 1 Forward. */
  async travel(steps) {
    const go = (steps) =>
      new Promise((done) => {
        addEventListener("hashchange", () => done(), { once: true });
        history.go(steps);
      });
    await this.page.evaluate(go, steps);
    await this.settle();
  }

  /** Once the page has written its last small change. */
  async address() {
    await new Promise((done) => setTimeout(done, 150));
    return this.page.evaluate(() => location.href);
  }

  async reload() {
    await this.address();
    await this.page.reload();
    await this.settle();
  }

  text(selector) {
    return this.page.$eval(selector, (element) => element.innerText.replace(/\s+/g, " ").trim());
  }

  /** The cells of the rows of a table. A function's cell is its name alone. */
  rows(table) {
    return this.page.$$eval(`.grid[aria-label="${table}"] .body .row`, (rows) =>
      rows.map((row) =>
        [...row.children].map((cell) => {
          const parts = [...cell.querySelectorAll(".scopes, .own")];
          return (parts.length > 0 ? parts : [cell]).map((part) => part.textContent).join("");
        }),
      ),
    );
  }
}
