// The time bar's lanes: which mark a click means, and the button that says how many lanes are out of view.

const byId = (id) => document.getElementById(id);

/** The mark under the pointer, or else the nearest mark, since most are too thin to hit. */
export function markAt(bar, event) {
  if (event.target.matches("[data-seq]:not(.turn)")) return event.target;
  const distance = (mark) => Math.abs(mark.getBoundingClientRect().left - event.clientX);
  return Array.from(bar.querySelectorAll("[data-seq]")).reduce((a, b) => (distance(b) < distance(a) ? b : a));
}

/** How many lanes have their middle above the scrolling box, and how many below it. */
function lanesOutOfView() {
  const { top, bottom } = byId("lanes").getBoundingClientRect();
  const middles = Array.from(byId("lanes").children, (lane) => lane.getBoundingClientRect().top + lane.offsetHeight / 2);
  return { above: middles.filter((y) => y < top).length, below: middles.filter((y) => y > bottom - 1).length };
}

export function countHiddenLanes() {
  if (!byId("lanes")) return;
  const { above, below } = lanesOutOfView();
  const count = below || above;
  byId("more-lanes").hidden = !count;
  byId("more-lanes").textContent = `${below ? "↓" : "↑"} ${count} more lane${count === 1 ? "" : "s"}`;
}

export function setUpLanes(live) {
  live.addEventListener("scroll", ({ target }) => target.id === "lanes" && countHiddenLanes(), true);
  addEventListener("resize", countHiddenLanes);
  live.addEventListener("click", ({ target }) => {
    if (target.id !== "more-lanes") return;
    const lanes = byId("lanes");
    lanes.scrollTop = lanesOutOfView().below ? lanes.scrollTop + lanes.clientHeight : 0;
  });
  countHiddenLanes();
}
