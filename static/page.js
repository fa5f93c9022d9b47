// What every live page does: hear the stream, fetch itself again when told, and open its panels.

import { notify, offerNotifications, showCounts } from "./alerts.js";
import { explain, fetchFragment, Refusal } from "./api.js";
import { offerAnswers } from "./approvals.js";
import { runClocks, setClock, wordTimes } from "./clocks.js";
import { watchKeys } from "./keys.js";
import { listen } from "./stream.js";
import { toast } from "./toast.js";

const LEAST_PAUSE_MS = 150;
const PAUSE_PER_WORK = 3; // so that a page takes about a quarter of the daemon's time at the most
const STALE_AFTER_MS = 15_000;

const byId = (id) => document.getElementById(id);

export const live = byId("live");

/**
 * `address` gives the fragment to fetch, `apply` puts it on the page, and `concerns` says whether a change to these
 * sessions matters. Returns a function that refreshes at once, and drops any answer still on its way.
 */
export function keepLive({ address, apply, concerns }) {
  let isStale = false;
  let isUrgent = false;
  let state = "ready";
  let turn = 0;
  let fetchedAt = performance.now();
  let timer;
  const redraw = offerAnswers(live, refresh);

  async function refresh() {
    const mine = ++turn;
    clearTimeout(timer);
    [isStale, isUrgent, state, fetchedAt] = [false, false, "fetching", performance.now()];
    try {
      const fresh = (await fetchFragment(address())).firstElementChild;
      if (mine !== turn) return;
      wordTimes(fresh);
      redraw(() => {
        byId("trouble").hidden = true;
        apply(fresh);
      });
      fillPanels();
    } catch (error) {
      if (mine !== turn) return;
      if (error instanceof Refusal) Object.assign(byId("trouble"), { hidden: false, textContent: explain(error) });
      else console.warn(error); // the next pulse tries again
    }
    if (mine !== turn) return;
    const pause = Math.min(3000, Math.max(LEAST_PAUSE_MS, PAUSE_PER_WORK * (performance.now() - fetchedAt)));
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

  let lastCalls = null;
  setClock(Number(live.dataset.now));
  listen((news, isSpeaker) => {
    redraw(() => showLink(!news.down));
    if (news.down) return;
    if (news.now) setClock(news.now);
    showCounts(news.alerts);
    if (isSpeaker) notify(news.alerts);
    const calls = news.alerts.map((alert) => alert.key).join();
    // However busy the board is, a new call for the owner does not wait out the pause.
    isUrgent ||= calls !== lastCalls;
    isStale ||= isUrgent || !news.changed || concerns(news.changed) || performance.now() - fetchedAt > STALE_AFTER_MS;
    lastCalls = calls;
    refreshIfStale();
  });
  document.addEventListener("visibilitychange", refreshIfStale);
  document.addEventListener("toggle", fillPanels, true);
  addEventListener("click", copy);
  byId("help").onclick = () => byId("keys").showModal();
  runClocks();
  watchKeys();
  offerNotifications();
  return refresh;
}

/** True for a click that should stay on this page, and not open a tab. */
export const isPlainClick = (event) => !(event.ctrlKey || event.metaKey || event.shiftKey || event.button);

function showLink(isUp) {
  const state = isUp ? "live" : "down";
  if (byId("link-state").dataset.state === state) return;
  byId("link-state").dataset.state = state;
  byId("link-state").textContent = isUp ? "Live" : "Offline";
  byId("offline").hidden = isUp;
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
    panel.textContent = explain(content);
  } else {
    wordTimes(content);
    panel.replaceChildren(content);
  }
}

async function copy(event) {
  const text = event.target.closest("[data-copy]")?.previousElementSibling;
  if (!text) return;
  try {
    await navigator.clipboard.writeText(text.textContent);
    toast("Copied.");
  } catch {
    getSelection().selectAllChildren(text);
    toast("The browser does not let this page copy. The text is selected for you.");
  }
}
