// Keeps the plans' limits in the header current.

import { fetchFragment } from "./api.js";
import { formatTimes } from "./clocks.js";

let shown = null;

/** Fetches the limits again if the stream's figures have changed. `redraw` guards the page, which may shift. */
export async function showLimits(limits, redraw) {
  const figures = JSON.stringify(limits.map(({ at, ...figure }) => figure));
  if (figures === shown) return;
  shown = figures;
  const element = document.getElementById("limits");
  if (!limits.length && element.hidden) return;
  try {
    const fresh = (await fetchFragment("/ui/limits")).firstElementChild;
    if (figures !== shown) return;
    formatTimes(fresh);
    // Until the next page, the header keeps the room of a limit that has reset, so that nothing below it moves up.
    redraw(() => {
      element.classList.toggle("two-plans", element.classList.contains("two-plans") || element.children.length > 1);
      element.replaceChildren(...fresh.children);
      Object.assign(element, { hidden: false, tabIndex: 0 });
    });
  } catch {
    shown = null; // the next update tries again
  }
}
