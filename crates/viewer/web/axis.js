// An axis of time, and dragging along one.

import { make } from "./dom.js";
import { moment } from "./format.js";

/** A drag of fewer pixels is a click. */
const SHORTEST_DRAG = 4;

/** Marks at round times. @param {Pair} shown @param {number} width In pixels. */
export function timeAxis([start, end], width) {
  const least = (end - start) / Math.max(1, width / 90);
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  const step = power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
  const axis = make("div", { class: "axis", "aria-hidden": "true" });
  for (let time = Math.ceil(start / step) * step; time < end; time += step) {
    const mark = make("span", {}, `${moment(time, step)} s`);
    mark.style.left = `${(100 * (time - start)) / (end - start)}%`;
    axis.append(mark);
  }
  return axis;
}

/**
 * Follows the pointer from a press until it is let go. The click that ends a drag is swallowed.
 * @param {PointerEvent} press
 * @param {(event: PointerEvent) => void} onMove
 * @param {(event: PointerEvent | null) => void} onEnd Gets `null` if the drag was broken off.
 */
export function followDrag(press, onMove, onEnd) {
  const listening = new AbortController();
  const options = { signal: listening.signal };
  let isDrag = false;
  addEventListener(
    "pointermove",
    (event) => {
      isDrag ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) >= SHORTEST_DRAG;
      if (isDrag) onMove(event);
    },
    options,
  );
  addEventListener("click", (event) => isDrag && event.stopPropagation(), { ...options, capture: true });
  for (const type of /** @type {const} */ (["pointerup", "pointercancel"])) {
    addEventListener(
      type,
      (event) => {
        if (isDrag) onEnd(type === "pointerup" ? event : null);
        // The click comes right after this.
        setTimeout(() => listening.abort());
      },
      options,
    );
  }
}
