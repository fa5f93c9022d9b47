// One session: its filters, the time bar, its title, and the note that the owner has seen it.

import { nameTab } from "./alerts.js";
import { explain, send } from "./api.js";
import { offerControls } from "./driven.js";
import { Feed } from "./feed.js";
import { isPlainClick, keepLive, live } from "./page.js";

const byId = (id) => document.getElementById(id);
const id = live.dataset.session;
const pageOf = (session) => `/s/${encodeURIComponent(session)}`;

const refresh = keepLive({
  address: () => `/ui${pageOf(id)}?${feed.query()}`,
  concerns: (changed) => changed.includes(id),
  apply(fresh) {
    feed.apply(fresh);
    nameTab(`${live.dataset.title} · Board`);
    markSeen();
  },
});
const feed = new Feed(live, refresh);
offerControls(live, pageOf(id), refresh);

/** A page left open on a second screen has not seen anything. */
function markSeen() {
  if (live.dataset.group === "done" && !document.hidden && document.hasFocus()) {
    send("POST", "/ui/seen", [id]).catch(console.warn);
  }
}

addEventListener("focus", markSeen);
markSeen();

/** The mark under the pointer, or else the nearest, since most are too thin to hit. */
function markAt(bar, event) {
  if (event.target.matches("[data-seq]:not(.turn)")) return event.target;
  const distance = (mark) => Math.abs(mark.getBoundingClientRect().left - event.clientX);
  return Array.from(bar.querySelectorAll("[data-seq]")).reduce((a, b) => (distance(b) < distance(a) ? b : a));
}

live.addEventListener("click", (event) => {
  const { target } = event;
  const [link, bar] = [target.closest("a[data-at], a[data-show]"), target.closest(".lane > svg")];
  if (link && isPlainClick(event)) {
    event.preventDefault();
    if (link.dataset.at) feed.jump(Number(link.dataset.at));
    else feed.follow(link.dataset.show);
  } else if (bar) {
    const [session, seq] = [bar.parentNode.dataset.session, Number(markAt(bar, event).dataset.seq)];
    if (session === id) feed.jump(seq);
    else location.assign(`${pageOf(session)}?at=${seq}`);
  } else if (target.closest("#follow")) {
    feed.follow();
  } else if (target.closest("#open-retitle")) {
    byId("new-title").value = byId("title").dataset.own;
    byId("retitle-error").textContent = "";
    byId("retitle").showModal();
    byId("new-title").select();
  }
});

byId("retitle-cancel").onclick = () => byId("retitle").close();
byId("retitle").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    await send("PATCH", `/api/sessions/${encodeURIComponent(id)}`, { title: byId("new-title").value });
    byId("retitle").close();
    refresh();
  } catch (error) {
    byId("retitle-error").textContent = explain(error);
  }
});
