// One session: its filters, the time bar, its title, and marking it as seen.

import { setTabTitle } from "./alerts.js";
import { explain, send } from "./api.js";
import { setUpDrivenControls } from "./driven.js";
import { setUpForgetting } from "./forget.js";
import { countHiddenLanes, markAt, setUpLanes } from "./lanes.js";
import { setUpTags } from "./tags.js";
import { Timeline } from "./timeline.js";
import { isPlainClick, keepLive, live } from "./page.js";
import { isTeam } from "./team.js";
import { withCode } from "./toast.js";

const byId = (id) => document.getElementById(id);
const id = live.dataset.session;
const pageOf = (session) => `/s/${encodeURIComponent(session)}`;

const refresh = keepLive({
  address: () => `/ui${pageOf(id)}?${timeline.query()}`,
  isAffectedBy: (changed) => changed.includes(id),
  apply(fresh) {
    timeline.apply(fresh);
    countHiddenLanes();
    setTabTitle(`${live.dataset.title} · Board`);
    markSeen();
  },
});
const timeline = new Timeline(live, refresh);
setUpDrivenControls(live, pageOf(id), refresh);
setUpLanes(live);
if (!isTeam) {
  setUpForgetting(live);
  setUpTags(live, refresh);
}

/** Only a focused page counts: one that was left open on a second screen may not have been looked at. */
function markSeen() {
  if (!isTeam && live.dataset.group === "done" && !document.hidden && document.hasFocus()) {
    send("POST", "/ui/seen", [id]).catch(console.warn);
  }
}

addEventListener("focus", markSeen);
markSeen();

live.addEventListener("click", (event) => {
  const { target } = event;
  const [link, bar] = [target.closest("a[data-at], a[data-show]"), target.closest(".lane > svg")];
  if (link && isPlainClick(event)) {
    event.preventDefault();
    if (link.dataset.at) timeline.jump(Number(link.dataset.at));
    else timeline.filter(link.dataset.show);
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

byId("retitle-cancel")?.addEventListener("click", () => byId("retitle").close());
byId("retitle")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    await send("PATCH", `/api/sessions/${encodeURIComponent(id)}`, { title: byId("new-title").value });
    byId("retitle").close();
    refresh();
  } catch (error) {
    byId("retitle-error").replaceChildren(withCode(explain(error)));
  }
});
