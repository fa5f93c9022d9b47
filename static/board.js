// The board: its filters, the owner's marks, and rows that stay put under the pointer.

import { explain, send } from "./api.js";
import { stops } from "./keys.js";
import { morph } from "./morph.js";
import { isPlainClick, keepLive, live } from "./page.js";
import { toast } from "./toast.js";

const HOLD_MS = 6000;

const filter = document.getElementById("filter");
const pausedNote = document.getElementById("paused-note");
let isHolding = false;
let hasHeldBack = false;
let holdTimer;

const refresh = keepLive({ address: () => `/ui/board${location.search}`, isAffectedBy: () => true, apply });

const rowsOf = (root) => Array.from(root.querySelectorAll(".row"));
const orderOf = (root) => rowsOf(root).map((row) => `${row.parentNode.id}/${row.id}`).join();

function apply(fresh) {
  if (isHolding) return applyInPlace(fresh);
  for (const row of rowsOf(live)) if (row.style.length) row.removeAttribute("style");
  hasHeldBack = false;
  pausedNote.hidden = true;
  morph(live, fresh);
}

/** Updates the rows without moving any of them. Rows above the pointer also keep their height. */
function applyInPlace(fresh) {
  const rows = rowsOf(live);
  const pinned = rows.slice(0, rows.findIndex((row) => row.matches(":hover")) + 1).filter((row) => !row.style.length);
  const heights = pinned.map((row) => row.getBoundingClientRect().height);
  pinned.forEach((row, index) => (row.style.height = `${heights[index]}px`));
  hasHeldBack = true;
  pausedNote.hidden = orderOf(live) === orderOf(fresh);
  const models = new Map(rowsOf(fresh).map((row) => [row.id, row]));
  for (const row of rows) if (models.has(row.id)) morph(row, models.get(row.id));
}

function release() {
  clearTimeout(holdTimer);
  const wasHolding = isHolding;
  isHolding = false;
  if (wasHolding && hasHeldBack) refresh();
}

function refreshNow() {
  isHolding = false;
  return refresh();
}

addEventListener("pointermove", (event) => {
  if (event.pointerType === "touch" || !event.target.closest(".row")) return release();
  isHolding = true;
  clearTimeout(holdTimer);
  holdTimer = setTimeout(release, HOLD_MS);
});
document.documentElement.addEventListener("pointerleave", release);
addEventListener("keydown", release);

async function mark(action, ids) {
  const place = stops().indexOf(document.activeElement);
  try {
    await send("POST", `/ui/${action}`, ids);
  } catch (error) {
    return toast(explain(error));
  }
  if (action === "dismiss") toast("Dismissed until its next event.", () => mark("restore", ids));
  await refreshNow();
  if (place >= 0) (stops()[place] ?? stops().at(-1))?.focus();
}

live.addEventListener("click", (event) => {
  const { target } = event;
  const [button, link] = [target.closest("[data-act]"), target.closest("[data-filter]")];
  const session = target.closest("[data-session]");
  if (button) {
    mark(button.dataset.act, session ? [session.dataset.session] : JSON.parse(button.dataset.sessions));
  } else if (link && isPlainClick(event)) {
    event.preventDefault();
    history.pushState(null, "", link.href);
    showFilters();
  } else if (session && !target.closest("a, button, summary, .wait-details") && getSelection().isCollapsed) {
    open(session.querySelector("a").href, isPlainClick(event) ? "_self" : "_blank");
  }
});

function showFilters() {
  filter.value = new URLSearchParams(location.search).get("q") ?? "";
  refreshNow();
}

addEventListener("popstate", showFilters);

filter.addEventListener("input", () => {
  const url = new URL(location);
  if (filter.value) url.searchParams.set("q", filter.value);
  else url.searchParams.delete("q");
  history.replaceState(null, "", url);
  refreshNow();
});

filter.form.addEventListener("submit", async (event) => {
  event.preventDefault();
  await refreshNow();
  stops()[0]?.focus();
});
