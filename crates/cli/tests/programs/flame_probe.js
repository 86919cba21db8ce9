// @ts-check
// Uses the flame graph as a person would, and leaves what it saw at the end of the page.
"use strict";

(() => {
  /** @param {string} id */
  const control = (id) => /** @type {HTMLInputElement & HTMLSelectElement} */ (document.getElementById(id));
  const canvas = control("canvas");
  /** @param {string} kind @param {number} y Gives the name of the frame there, near the left edge of the middle. */
  const point = (kind, y) => {
    const { left, top, width } = canvas.getBoundingClientRect();
    canvas.dispatchEvent(new MouseEvent(kind, { clientX: left + width * 0.4, clientY: top + y }));
    return control("details").textContent?.split(":")[0];
  };
  const seen = [];

  control("search").value = "^hot_";
  control("search").dispatchEvent(new Event("input"));
  seen.push(`searched: ${control("matched").textContent}`);

  const heights = Array.from({ length: canvas.clientHeight }, (_, y) => y);
  point("click", heights.find((y) => point("mousemove", y) === "middle") ?? 0);
  canvas.dispatchEvent(new MouseEvent("mouseleave"));
  seen.push(`zoomed: ${control("details").textContent}`);

  control("inverted").click();
  seen.push(`inverted: ${point("mousemove", 30)}`);

  control("thread").selectedIndex = 1;
  control("thread").dispatchEvent(new Event("change"));
  seen.push(`filtered: ${control("details").textContent}`);

  document.body.append(`\n${seen.join("\n")}\n`);
})();
