// History, Search, Usage and Report: the form writes the URL, and the URL says what to fetch.

import { keepPlace } from "./anchor.js";
import { stops } from "./keys.js";
import { morph } from "./morph.js";
import { isPlainClick, keepLive, live } from "./page.js";

const CATCH_UP_MS = 1000;
const TYPING_PAUSE_MS = 60;

const form = document.getElementById("filter-form");
let timer;
// The address of the latest fetch, and that of the results on the page. The second is null when new results are wanted.
let fetched;
let shown = null;

// The daemon counts these pages' days in this zone. The first refresh corrects a page that was drawn without it.
document.cookie = `board-time-zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;

// These pages do not refresh at every event, so that results hold still while they are read.
const refresh = keepLive({
  address: () => (fetched = `/ui${location.pathname}${location.search}`),
  isAffectedBy: () => false,
  apply(fresh) {
    if (fetched === shown && isReadingList()) return updateRowsInPlace(fresh);
    shown = fetched;
    morph(live, fresh);
    refreshWhileIncomplete();
  },
});

/** History and Search list the newest first, and Report the costliest, so any event can reorder them. */
function isReadingList() {
  return live.querySelector("[data-session]") && (scrollY > 0 || live.querySelector("[data-session]:is(:hover, :focus-within)"));
}

/** A search result is left as it is, since a new hit would push down the others. */
function updateRowsInPlace(fresh) {
  const rows = [...live.querySelectorAll(".history-row")];
  keepPlace(rows, () => {
    for (const row of rows) {
      const model = fresh.querySelector(`#${CSS.escape(row.id)}`);
      if (model) morph(row, model);
    }
  });
}

function refreshIn(delay) {
  shown = null;
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

function refreshWhileIncomplete() {
  if (live.dataset.incomplete) refreshIn(CATCH_UP_MS);
}

function showAddress() {
  const query = new URLSearchParams(location.search);
  for (const field of form.elements) field.value = query.get(field.name) ?? "";
  refresh();
}

/** While a search is being typed, the URL says `typing`, and its last word also matches the start of a word. */
function choose(target, isTyping = true) {
  if (!target.validity.valid) return; // a year that is still being typed
  const url = new URL(location);
  url.searchParams.delete("cursor");
  if (target.value) url.searchParams.set(target.name, target.value);
  else url.searchParams.delete(target.name);
  if (target.name === "q" && location.pathname === "/search") {
    if (isTyping && target.value) url.searchParams.set("typing", "1");
    else url.searchParams.delete("typing");
  }
  history.replaceState(null, "", url);
  refreshIn(TYPING_PAUSE_MS);
}

form.addEventListener("input", (event) => choose(event.target));

form.addEventListener("keydown", async (event) => {
  if (event.key !== "Enter" || event.isComposing || event.target.name !== "q") return;
  event.preventDefault();
  choose(event.target, false);
  clearTimeout(timer);
  await refresh();
  stops()[0]?.focus();
});

live.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-stay]");
  if (!link || !isPlainClick(event)) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  showAddress();
});

addEventListener("popstate", showAddress);
refreshWhileIncomplete();
// Apply anything that was typed or picked before this script had loaded.
for (const field of form.elements) {
  if (field.value !== (field.defaultValue ?? field.querySelector("[selected]")?.value ?? "")) choose(field);
}
