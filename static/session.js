// One session: its filters, the time bar, its title, and marking it as seen.

import { setTabTitle } from "./alerts.js";
import { explain, send } from "./api.js";
import { setUpDrivenControls } from "./driven.js";
import { Timeline } from "./timeline.js";
import { isPlainClick, keepLive, live } from "./page.js";

const byId = (id) => document.getElementById(id);
const id = live.dataset.session;
const pageOf = (session) => `/s/${encodeURIComponent(session)}`;

const refresh = keepLive({
  address: () => `/ui${pageOf(id)}?${timeline.query()}`,
  isAffectedBy: (changed) => changed.includes(id),
  apply(fresh) {
    timeline.apply(fresh);
    setTabTitle(`${live.dataset.title} · Board`);
    markSeen();
  },
});
const timeline = new Timeline(live, refresh);
setUpDrivenControls(live, pageOf(id), refresh);

/** Only a focused page counts: one that was left open on a second screen may not have been looked at. */
function markSeen() {
  if (live.dataset.group === "done" && !document.hidden && document.hasFocus()) {
    send("POST", "/ui/seen", [id]).catch(console.warn);
  }
}

addEventListener("focus", markSeen);
markSeen();

/** The mark under the pointer, or else the nearest mark, since most are too thin to hit. */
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
    if (link.dataset.at) timeline.jump(Number(link.dataset.at));
    else timeline.follow(link.dataset.show);
  } else if (bar) {
    const [session, seq] = [bar.parentNode.dataset.session, Number(markAt(bar, event).dataset.seq)];
    if (session === id) timeline.jump(seq);
    else location.assign(`${pageOf(session)}?at=${seq}`);
  } else if (target.closest("#follow")) {
    timeline.follow();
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
