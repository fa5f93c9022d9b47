// What every live page does: listen to the stream, fetch itself again when told, and open its panels.

import { notify, setUpNotifications, showCounts } from "./alerts.js";
import { explain, fetchFragment, Refusal, SignedOut } from "./api.js";
import { goToRequest, setUpApprovals } from "./approvals.js";
import { runClocks, setClock, formatTimes } from "./clocks.js";
import { watchKeys } from "./keys.js";
import { showLimits } from "./limits.js";
import { guardActions } from "./misclicks.js";
import { showStorageProblems } from "./storage.js";
import { listen } from "./stream.js";
import { isTeam } from "./team.js";
import { jump, setUpTerminal } from "./terminal.js";
import { showToastFromLastPage, toast, withCode } from "./toast.js";

const MIN_PAUSE_MS = 150;
const PAUSE_PER_WORK = 3; // so that a page takes about a quarter of the daemon's time at the most
const STALE_AFTER_MS = 15_000;
const CONNECTION_WORDS = { live: "Live", down: "Offline", "signed-out": "Signed out" };

const byId = (id) => document.getElementById(id);

export const live = byId("live");

/**
 * `address` gives the fragment to fetch, `apply` puts it on the page, and `isAffectedBy` says whether a change to these
 * sessions matters. Returns a function that refreshes at once, and ignores any reply that is still on its way.
 */
export function keepLive({ address, apply, isAffectedBy }) {
  let isStale = false;
  let isUrgent = false;
  let state = "ready";
  let latestFetch = 0;
  let fetchedAt = performance.now();
  let timer;
  const [guarded, keepingFocus] = [guardActions(live), isTeam ? (draw) => draw() : setUpApprovals(live, refresh)];
  const redraw = (draw) => guarded(() => keepingFocus(draw));

  async function refresh() {
    const thisFetch = ++latestFetch;
    clearTimeout(timer);
    [isStale, isUrgent, state, fetchedAt] = [false, false, "fetching", performance.now()];
    try {
      const fresh = (await fetchFragment(address())).firstElementChild;
      if (thisFetch !== latestFetch) return;
      formatTimes(fresh);
      redraw(() => {
        byId("error-banner").hidden = true;
        apply(fresh);
      });
      fillPanels();
    } catch (error) {
      if (thisFetch !== latestFetch) return;
      if (error instanceof SignedOut) redraw(() => showConnection("signed-out"));
      else if (error instanceof Refusal) redraw(() => showError(error));
      else console.warn(error); // the next update tries again
    }
    if (thisFetch !== latestFetch) return;
    const pause = Math.min(3000, Math.max(MIN_PAUSE_MS, PAUSE_PER_WORK * (performance.now() - fetchedAt)));
    timer = setTimeout(() => {
      state = "ready";
      refreshIfStale();
    }, pause);
    state = "pausing";
    refreshIfStale();
  }

  function refreshIfStale() {
    if (isStale && !document.hidden && (state === "ready" || (state === "pausing" && isUrgent))) refresh();
  }

  let lastAlertKeys = null;
  setClock(Number(live.dataset.now));
  listen((update, ownsStream) => {
    redraw(() => showConnection(update.signedOut ? "signed-out" : update.down ? "down" : "live"));
    if (update.down) return;
    if (update.now) setClock(update.now);
    showCounts(update.alerts);
    showLimits(update.limits, redraw);
    showStorageProblems(update.problems, redraw);
    if (ownsStream) notify(update.alerts);
    const alertKeys = [...update.alerts.map((alert) => alert.key), update.problems.length].join();
    // However busy the board is, a new alert does not wait out the pause.
    isUrgent ||= alertKeys !== lastAlertKeys;
    isStale ||= isUrgent || !update.changed || isAffectedBy(update.changed) || performance.now() - fetchedAt > STALE_AFTER_MS;
    lastAlertKeys = alertKeys;
    refreshIfStale();
  });
  document.addEventListener("visibilitychange", refreshIfStale);
  document.addEventListener("toggle", fillPanels, true);
  addEventListener("click", copy);
  byId("help").onclick = () => byId("keys").showModal();
  runClocks();
  if (!isTeam) setUpTerminal(live);
  watchKeys(isTeam ? {} : { g: jump, r: goToRequest });
  setUpNotifications();
  showToastFromLastPage();
  return refresh;
}

/** True for a click that should stay on this page, and not open a tab. */
export const isPlainClick = (event) => !(event.ctrlKey || event.metaKey || event.shiftKey || event.button);

function showError(error) {
  byId("error-banner").replaceChildren(withCode(explain(error)));
  byId("error-banner").hidden = false;
}

function showConnection(state) {
  if (byId("connection").dataset.state === state) return;
  byId("connection").dataset.state = state;
  byId("connection").textContent = CONNECTION_WORDS[state];
  byId("offline").hidden = state !== "down";
  byId("signed-out").hidden = state !== "signed-out";
}

function fillPanels() {
  for (const panel of document.querySelectorAll("details[open] > [data-src]")) {
    if (panel.dataset.loaded !== panel.dataset.src) fill(panel, panel.dataset.src);
  }
}

async function fill(panel, address) {
  panel.dataset.loaded = address;
  const content = await fetchFragment(address).catch((error) => error);
  if (panel.dataset.loaded !== address) return;
  if (content instanceof Error) {
    delete panel.dataset.loaded;
    panel.replaceChildren(withCode(explain(content)));
  } else {
    formatTimes(content);
    panel.replaceChildren(content);
  }
}

/** `data-copy` holds the id of the element to copy. With no id, the button copies the element before it. */
async function copy(event) {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const text = button.dataset.copy ? byId(button.dataset.copy) : button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(text.textContent);
    toast("Copied.");
  } catch {
    if (copyFromField(text.textContent, button)) return toast("Copied.");
    text.closest("details")?.setAttribute("open", "");
    getSelection().selectAllChildren(text);
    toast("The browser does not let this page copy. The text is selected for you.");
  }
}

/** A page on plain HTTP from another machine has no `navigator.clipboard`, but may still copy a selection. */
function copyFromField(value, button) {
  const field = Object.assign(document.createElement("textarea"), { value, readOnly: true, className: "visually-hidden" });
  button.after(field);
  field.select();
  const isCopied = document.execCommand("copy");
  field.remove();
  button.focus();
  return isCopied;
}
