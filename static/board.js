// The board: its filters, the owner's marks, and rows that stay put under the pointer.

import { keepPlace } from "./anchor.js";
import { explain, send } from "./api.js";
import { unpin, updateInPlace } from "./holding.js";
import { stops } from "./keys.js";
import { handFocusTo, hasJustMoved } from "./misclicks.js";
import { morph } from "./morph.js";
import { isPlainClick, keepLive, live } from "./page.js";
import { toast } from "./toast.js";

const HOLD_MS = 6000;

const filter = document.getElementById("filter");
const pausedNote = document.getElementById("paused-note");
let isHolding = false;
let hasHeldBack = false;
let hasActed = false; // the result of the user's own action shows even under the pointer
let holdTimer, pointerY;

const refresh = keepLive({ address: () => `/ui/board${location.search}`, isAffectedBy: () => true, apply });

function apply(fresh) {
  if (hasActed) isHolding = hasActed = false;
  hasHeldBack = isHolding;
  keepPlace([...live.querySelectorAll(".group .row, .group > header")], () => {
    if (hasHeldBack) {
      pausedNote.hidden = !updateInPlace(live, fresh, pointerY);
    } else {
      pausedNote.hidden = true;
      unpin(live);
      morph(live, fresh);
    }
  });
}

function release() {
  clearTimeout(holdTimer);
  const wasHolding = isHolding;
  isHolding = false;
  if (wasHolding && hasHeldBack) refresh();
}

function refreshNow() {
  hasActed = true;
  return refresh();
}

// A wait that floats over the rows goes to its proper place at a release, and that may be out of view. So it stays
// while the pointer is on its way there, and while it is read or answered.
addEventListener("pointermove", (event) => {
  const holding = document.getElementById("arrivals") ? "main" : ".rows, #filters > *";
  if (event.pointerType === "touch" || !event.target.closest(holding)) return release();
  [isHolding, pointerY] = [true, event.clientY];
  clearTimeout(holdTimer);
  holdTimer = setTimeout(() => live.querySelector("#arrivals:is(:hover, :focus-within) .waiting") || release(), HOLD_MS);
});
document.documentElement.addEventListener("pointerleave", release);
addEventListener("keydown", ({ target }) => target.closest("#arrivals .answers") || release());
live.addEventListener("answered", () => (hasActed = true));

async function mark(route, ids) {
  const focused = document.activeElement;
  const place = stops().indexOf(focused.closest(".row")?.querySelector("[data-stop]"));
  try {
    await send("POST", `/ui/${route}`, ids);
  } catch (error) {
    return toast(explain(error));
  }
  if (route === "dismiss") {
    toast("Dismissed until its next event.", () => mark("restore", ids));
  } else if (route === "seen") {
    toast(ids.length > 1 ? `Marked ${ids.length} sessions seen.` : "Marked seen.", () => mark("restore?mark=seen", ids));
  }
  await refreshNow();
  const hasGoneElsewhere = document.activeElement !== focused && document.activeElement !== document.body;
  if (place >= 0 && !hasGoneElsewhere) handFocusTo(stops()[place] ?? stops().at(-1));
}

live.addEventListener("click", (event) => {
  const { target } = event;
  const [button, link] = [target.closest("[data-act]:not(.terminal-buttons > *)"), target.closest("[data-filter]")];
  const session = target.closest("[data-session]");
  if (button) {
    mark(button.dataset.act, session ? [session.dataset.session] : JSON.parse(button.dataset.sessions));
  } else if (link?.pathname === "/" && isPlainClick(event)) {
    event.preventDefault();
    history.pushState(null, "", link.href);
    showFilters();
  } else if (session && !target.closest("a, button, summary, .wait-details") && getSelection().isCollapsed) {
    if (hasJustMoved(target.closest(".row"))) return;
    open(session.querySelector("a").href, isPlainClick(event) ? "_self" : "_blank");
  }
});

/** A menu closes at any click but on its own heading, and at Escape. */
function closeMenus(event) {
  if (event.type === "keydown" && event.key !== "Escape") return;
  for (const menu of live.querySelectorAll(".menu[open]")) {
    const [heading, list] = menu.children;
    if (event.type === "click" && heading.contains(event.target)) continue;
    if (list.contains(document.activeElement)) heading.focus();
    menu.open = false;
  }
}

/** A held row follows a fold that the user opens or closes, and a closed menu is fetched anew when it next opens. */
function afterToggle({ target }) {
  target.closest(".row")?.removeAttribute("style");
  if (target.matches(".menu:not([open])")) delete target.lastElementChild.dataset.loaded;
}

addEventListener("click", closeMenus);
addEventListener("keydown", closeMenus);
live.addEventListener("toggle", afterToggle, true);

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
