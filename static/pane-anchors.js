// Keeps what the reader looks at in its place on the screen while a session's page changes around it.
//
// Browsers have scroll anchoring of their own, which the style sheets turn off here. It is not in every browser, does
// not know what the reader opened, and cannot make up for a scrolling box that is itself pushed down.

const PARTS = ".event, .run, .files > details, .review > section, .lanes > .lane, .wait-details, #timebar, #head";
const PANES = ["event-list", "review", "lanes"];
const KEPT_CLEAR_PX = 300; // of a high part, such as a call with its output
const LEAST_NOTICES_PX = 140;
const GAPS_PX = 24; // above and below notices at the foot of the page

const byId = (id) => document.getElementById(id);
const topOf = (element) => element.getBoundingClientRect().top;
const scrollPositions = () => [scrollY, ...PANES.map((id) => byId(id)?.scrollTop)].join();
const isSideBySide = () => getComputedStyle(byId("review")).overflowY === "auto";

/** The element that stands for a part on the screen: for an event in a closed fold, the fold. */
const shown = (part) => part.closest(".run:not(:has(> details[open]))") ?? part;

function overlaps(element, top, bottom) {
  const box = shown(element).getBoundingClientRect();
  return box.height > 0 && box.bottom > top + 1 && box.top < bottom - 1;
}

export function isInView(part) {
  const pane = part.parentElement.closest(".event-list, .review, .lanes")?.getBoundingClientRect();
  const top = document.querySelector(".top").getBoundingClientRect().bottom;
  return overlaps(part, Math.max(top, pane?.top ?? 0), Math.min(innerHeight, pane?.bottom ?? Infinity));
}

/** Scrolls, and lengthens the content where it is too short for that. */
function scrollTo(scroller, top) {
  const isPage = scroller === document.scrollingElement;
  const spacer = byId(isPage ? "page-spacer" : `${scroller.id}-spacer`);
  if (spacer) {
    const needed = top > 0 ? `${Math.ceil(top + scroller.clientHeight)}px` : "";
    const fits = !spacer.style.height && top + scroller.clientHeight <= scroller.scrollHeight + 1;
    if (!fits) spacer.style.height = needed;
  }
  // Any write would end a touch screen's momentum, or a smooth scroll.
  if (Math.abs(scroller.scrollTop - top) > 0.5) scroller.scrollTop = Math.round(top);
}

/** The notices are the questions and warnings. With `room`, they scroll if they are higher than that. */
function placeNotices(side, room) {
  document.body.dataset.notices = side;
  byId("notices").style.maxHeight = room === undefined ? "" : `${Math.max(room, LEAST_NOTICES_PX)}px`;
}

function keepNoticesClearOf(y, height, column) {
  const [side, { offsetHeight, scrollHeight }] = [document.body.dataset.notices ?? "above", byId("notices")];
  const room = {
    above: y - topOf(column) + (side === "above" ? offsetHeight : 0),
    below: Math.min(innerHeight - y - Math.min(height, KEPT_CLEAR_PX) - GAPS_PX, innerHeight * 0.4),
  };
  const chosen = room[side] >= scrollHeight - 1 ? side : room.above > room.below ? "above" : "below";
  placeNotices(chosen, room[chosen]);
}

export class Anchors {
  #live;
  #isFollowing;
  #onScrolled;
  #picked = null; // the id of the part that the reader last clicked or moved the focus to
  #noted = {}; // by the id of a pane, and for "page": the part that must stay, and where it is
  #notedAt = ""; // how far everything was scrolled then

  /** `onScrolled` is called after each correction, so that the caller does not take it for the reader's scrolling. */
  constructor(live, isFollowing, onScrolled) {
    [this.#live, this.#isFollowing, this.#onScrolled] = [live, isFollowing, onScrolled];
    for (const name of ["click", "focusin"]) {
      live.addEventListener(name, ({ target }) => this.pick(target.closest(PARTS)), true);
    }
    // The event for a correction comes a frame later, when something else may have moved that is not yet made up for.
    addEventListener("scroll", () => scrollPositions() === this.#notedAt || this.note(), { capture: true, passive: true });
    // A panel's content, a banner and a clock that wraps all change sizes with no redraw.
    const sizes = new ResizeObserver(() => this.#keep());
    for (const id of ["events", "event-list", "review", "head", "notices"]) sizes.observe(byId(id));
    sizes.observe(live.parentNode);
  }

  /** The part that the reader chose last, if it is still in view. */
  get picked() {
    const part = byId(this.#picked);
    return part && isInView(part) ? part : null;
  }

  pick(part) {
    if (part) this.#picked = part.id;
    this.note();
  }

  /** Gives back the room that was held for the reader. For when they leave their place. */
  release() {
    this.#picked = null;
    byId("lanes")?.style.removeProperty("max-height");
    byId("event-list-spacer").style.height = "";
    placeNotices("above");
  }

  /** The event that the reader is at, and its distance from the top of the list. */
  placeInList() {
    const part = this.#partIn(byId("event-list"));
    return part && { id: part.id, offset: topOf(shown(part)) - topOf(byId("event-list")) };
  }

  goTo({ id, offset }) {
    const list = byId("event-list");
    list.scrollTop += topOf(shown(byId(id))) - topOf(list) - offset;
    // In a short list the event can be no higher than this unless there is room below it.
    if (isSideBySide()) scrollTo(list, list.scrollTop + topOf(shown(byId(id))) - topOf(list) - offset);
    this.#onScrolled();
  }

  toJSON() {
    this.note();
    return { picked: this.#picked, noted: this.#noted };
  }

  /** Goes back to what `toJSON` gave on an earlier visit. */
  adopt({ picked, noted }) {
    [this.#picked, this.#noted] = [picked, noted];
    this.#keep();
  }

  note() {
    const placeOf = (part, pane) => {
      const top = part && topOf(shown(part));
      return part && { id: part.id, top, offset: pane && top - topOf(pane) };
    };
    this.#notedAt = scrollPositions();
    this.#noted = { page: placeOf(this.#partOfPage()) };
    for (const pane of PANES.map(byId).filter(Boolean)) {
      const isRead = pane.id === "event-list" ? !this.#isFollowing() : pane.scrollTop > 0 || pane.contains(this.picked);
      if (isRead) this.#noted[pane.id] = placeOf(this.#partIn(pane), pane);
    }
  }

  /** Runs `draw`, and then puts back what it has moved. */
  keepThrough(draw) {
    this.note();
    const [lanesHeight, noticesHeight] = [byId("lanes")?.offsetHeight, byId("notices").scrollHeight];
    const columns = isSideBySide() ? ["event-list", "review"].filter((id) => this.#noted[id]) : [];
    const column = columns.find((id) => byId(id).contains(this.picked)) ?? columns[0];
    const place = this.#noted[column];
    draw();
    if (!byId("notices").childElementCount) placeNotices("above");
    // Where the columns scroll apart, whatever grows above them takes its room from their tops. If that is where the
    // reader is, new lanes scroll in the room that the lanes had, and a new question goes where there is more room.
    if (byId(place?.id)) {
      const y = place.top - Math.min(0, place.offset);
      const [covered, lanes] = [topOf(byId(column)) - y, byId("lanes")];
      if (column === "event-list" && covered > 1 && lanes?.offsetHeight > lanesHeight) {
        lanes.style.maxHeight = `${Math.max(lanesHeight, lanes.offsetHeight - covered)}px`;
      }
      const height = shown(byId(place.id)).offsetHeight;
      if (byId("notices").scrollHeight > noticesHeight) keepNoticesClearOf(y, height, byId(column));
    }
    this.#keep();
  }

  #keep() {
    const { page, ...panes } = this.#noted;
    const movedBy = (place) => topOf(shown(byId(place.id))) - place.top;
    for (const [id, place] of Object.entries(panes)) {
      const pane = byId(id);
      if (!place || !pane?.contains(byId(place.id)) || (id === "event-list" && this.#isFollowing())) continue;
      // In one column the page's own scrolling makes up for a pane that has moved.
      const distance = isSideBySide() && id !== "lanes" ? movedBy(place) : movedBy(place) + place.top - topOf(pane) - place.offset;
      if (isSideBySide()) scrollTo(pane, pane.scrollTop + distance);
      else if (Math.abs(distance) > 0.5) pane.scrollTop += distance;
    }
    if (page && byId(page.id) && !isSideBySide()) scrollTo(document.scrollingElement, scrollY + movedBy(page));
    this.#onScrolled();
    this.note();
  }

  /** What the reader chose, else an open call, else the first thing in view. */
  #partIn(pane) {
    const { top, bottom } = pane.getBoundingClientRect();
    const all = Array.from(pane.querySelectorAll(PARTS)).filter((part) => !part.matches(".run"));
    const inPane = all.filter((part) => overlaps(part, top, bottom));
    const seen = inPane.filter(isInView);
    const picked = this.picked?.matches(".run") ? this.picked.querySelector(".event") : this.picked;
    if (all.includes(picked)) return picked;
    const isOpen = (part) => shown(part) === part && part.matches("[open], :has(> details[open])");
    return seen.find(isOpen) ?? seen.find((part) => topOf(shown(part)) >= top - 1) ?? seen[0] ?? inPane[0] ?? null;
  }

  /** In one column. At the very top of the page, with nothing chosen, a new question is meant to push the rest down. */
  #partOfPage() {
    const list = byId("event-list");
    if (this.picked) return list.contains(this.picked) ? list : this.picked;
    if (scrollY < 1) return null;
    if (overlaps(list, 0, innerHeight * 0.6) || (!this.#isFollowing() && isInView(list))) return list;
    return Array.from(this.#live.querySelectorAll(PARTS)).find((part) => !part.closest("#lanes") && isInView(part)) ?? null;
  }
}
