// Updates the board without moving what the pointer is on. A new wait still shows at once, and whole.

import { morph } from "./morph.js";

const byId = (id) => document.getElementById(id);
const rowsOf = (root) => Array.from(root.querySelectorAll(".row[data-session]"));
const orderOf = (root) => rowsOf(root).map((row) => `${row.parentNode.id}/${row.id}`).join();
const create = (name, properties) => Object.assign(document.createElement(name), properties);

let placeholders = 0;

/** Returns whether any row is now out of its proper place. `pointerY` is the pointer's place in the viewport. */
export function updateInPlace(live, fresh, pointerY) {
  const rows = rowsOf(live);
  const freshOrder = orderOf(fresh);
  const models = new Map(rowsOf(fresh).map((row) => [row.id, row]));
  const pointedAt = rows.find((row) => row.matches(":hover"));
  const above = rows.slice(0, rows.indexOf(pointedAt) + 1);
  const heights = new Map(rows.map((row) => [row, row.getBoundingClientRect().height]));

  for (const model of fresh.querySelectorAll("#rows-blocked > .row")) {
    const row = byId(model.id);
    if (row && (row === pointedAt || row.closest(".blocked"))) continue;
    row?.replaceWith(placeholder(heights.get(row)));
    row?.removeAttribute("style");
    listForArrivals(live, pointedAt, pointerY).append(row ?? model);
  }
  for (const row of rows) {
    const model = models.get(row.id);
    if (above.includes(row) && !row.closest("#arrivals")) {
      // A row that waits may grow, since nobody should answer what is cut off.
      const mayGrow = row === pointedAt || model?.matches(".waiting");
      row.style.minHeight = `${heights.get(row)}px`;
      row.style.height = mayGrow ? "" : row.style.minHeight;
    }
    if (model) morph(row, model);
  }
  updateHeadings(live, fresh);
  return orderOf(live) !== freshOrder;
}

/** Takes away the heights that `updateInPlace` has set. The next `morph` removes the elements that it has added. */
export function unpin(live) {
  for (const row of rowsOf(live)) if (row.style.length) row.removeAttribute("style");
}

function placeholder(height) {
  const element = create("li", { id: `placeholder-${++placeholders}`, className: "placeholder", textContent: "Now needs you" });
  element.style.height = `${height}px`;
  return element;
}

/** The end of "Needs you" if that is below the pointer. Otherwise a list that floats where the pointer is not. */
function listForArrivals(live, pointedAt, pointerY) {
  if (byId("rows-arrivals")) return byId("rows-arrivals");
  if (pointedAt?.closest(".blocked")) return pointedAt.parentNode;
  const panel = create("section", { id: "arrivals", className: "blocked" });
  panel.append(create("h2", { textContent: "Just now: needs you" }));
  panel.classList.add(pointerY < innerHeight / 2 ? "at-bottom" : "at-top");
  return live.appendChild(panel).appendChild(create("ul", { id: "rows-arrivals", className: "rows" }));
}

/** "Mark all seen" is left as it is, so that it marks no row that has not been shown. */
function updateHeadings(live, fresh) {
  for (const heading of live.querySelectorAll(".group h2[id^=heading-]")) {
    const model = fresh.querySelector(`#${heading.id}`);
    if (model) morph(heading, model);
    else heading.querySelector(".count")?.replaceChildren("0");
  }
}
