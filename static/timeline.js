// The timeline holds a fixed number of events. That window follows the latest event, or slides as the reader scrolls.
// It keeps the reader's place through a change of filter, a reload, and a visit to another page.

import { Anchors, isInView } from "./pane-anchors.js";
import { LinkedMatch } from "./matches.js";
import { morph } from "./morph.js";
import { OpenPanels, unfold } from "./panels.js";

const AT_END_PX = 24;
const NEAR_EDGE_PX = 500;
const RETURN_LINK = "#return"; // ends the link from a subagent to its parent

const byId = (id) => document.getElementById(id);
const seqOf = (id) => /^e(\d+)$/.exec(id)?.[1];

/** What was saved when this tab left the session, if the reader is coming back to it and not opening it anew. */
function savedPlace(item) {
  const saved = JSON.parse(sessionStorage.getItem(item));
  if (location.hash === RETURN_LINK) return saved;
  const isRevisit = ["reload", "back_forward"].includes(performance.getEntriesByType("navigation")[0]?.type);
  return isRevisit && saved?.address === location.search ? saved : null;
}

export class Timeline {
  #live;
  #box = byId("event-list");
  #refresh;
  #anchors;
  #panels;
  #match = null;
  // Where the next window is wanted: at an event that was asked for, at a place to go back to, or at an edge.
  #target = null;
  #destination = null;
  #edge = null;
  #wantsAll = false;
  #restingTop = 0;
  #isSliding = false;
  #places = {}; // by filter: where the reader left it, or null for its end
  #hasMoved = false; // whether the reader has scrolled or chosen an event since the filter changed

  constructor(live, refresh) {
    const item = `board place ${live.dataset.session}`;
    const saved = savedPlace(item);
    [this.#live, this.#refresh, this.show] = [live, refresh, live.dataset.show];
    this.#panels = new OpenPanels(live, saved?.panels);
    this.#watchList();
    this.#anchors = new Anchors(live, () => this.#following, () => (this.#restingTop = this.#box.scrollTop));
    history.scrollRestoration = "manual";
    addEventListener("pagehide", () => this.#save(item));
    if (saved) history.replaceState(null, "", saved.address || location.pathname);
    else if (location.hash === RETURN_LINK) history.replaceState(null, "", location.pathname);
    const address = new URLSearchParams(location.search);
    const linked = address.get("at") && Number(address.get("at"));
    if (!saved && address.get("at")) this.#reveal(linked);
    else this.#following = true;
    if (byId(`e${linked}`) && address.has("mark")) {
      const scrollBy = (distance) => this.#scrollTo(this.#box.scrollTop + distance);
      this.#match = new LinkedMatch(byId(`e${linked}`), live.dataset.session, address.getAll("mark"), scrollBy);
    }
    if (saved) this.#restore(saved);
  }

  get #following() {
    return document.body.hasAttribute("data-following");
  }

  set #following(value) {
    document.body.toggleAttribute("data-following", value);
  }

  /** The query for the next fetch. It names the events that the page has, so that only changes are sent. */
  query() {
    const seqs = this.#seqs();
    const place = this.#destination ?? (this.#following ? null : this.#anchors.placeInList());
    const at = this.#target ?? this.#edge ?? seqOf(place?.id);
    const canKeep = seqs.length && this.show === this.#live.dataset.show && !this.#wantsAll;
    const known = canKeep ? { cursor: this.#live.dataset.cursor, first: seqs[0], last: seqs.at(-1) } : {};
    return new URLSearchParams({ show: this.show, ...(at && { at }), ...(this.#target && { linked: 1 }), ...known });
  }

  apply(fresh) {
    const missing = Array.from(fresh.querySelectorAll("#events [data-keep]")).filter((stub) => !byId(stub.id));
    this.#wantsAll = missing.length > 0 && !this.#wantsAll;
    if (this.#wantsAll) return this.#refresh();
    for (const stub of missing) stub.remove();
    const [target, destination] = [this.#target, this.#destination];
    if (!target && !destination && this.show === this.#live.dataset.show) this.#scrolled();
    this.#panels.note();
    const inUse = this.#eventsInUse();
    this.#anchors.keepThrough(() => {
      morph(this.#live, fresh);
      this.#panels.reopen();
      for (const event of inUse) unfold(event);
      this.#match?.mark();
    });
    [this.#target, this.#destination, this.#edge, this.#isSliding] = [null, null, null, false];
    this.show = this.#live.dataset.show; // a filter gives way to an event that was asked for
    if (target) this.#remember(target);
    if (target) this.#reveal(target);
    else if (destination) this.#arrive(destination);
    else if (this.#following) this.#scrollTo(this.#box.scrollHeight);
    this.#anchors.note();
  }

  jump(seq) {
    this.#leave();
    this.#following = false;
    this.#target = seq;
    this.#refresh();
  }

  /** Goes to the latest event that the filter shows, and stays at the end. */
  follow() {
    this.#leave();
    this.#following = true;
    this.#remember(null);
    this.#refresh();
  }

  /** All shows the event that the reader is at. Otherwise a filter opens where the reader left it. */
  filter(show) {
    if (show === this.show) return;
    const isReading = !this.#following || this.#box.contains(this.#anchors.picked);
    const here = this.#destination ?? (isReading ? this.#anchors.placeInList() : null);
    const carried = seqOf(here?.id) ? here : null;
    const isCarried = !(show in this.#places) || (show === "all" && this.#hasMoved && carried);
    this.#places[this.show] = here;
    this.#leave();
    [this.show, this.#destination, this.#hasMoved] = [show, isCarried ? carried : this.#places[show], false];
    this.#following = !this.#destination;
    this.#remember(null);
    this.#refresh();
  }

  #watchList() {
    this.#box.addEventListener("scroll", () => this.#scrolled());
    this.#box.addEventListener("focusin", ({ target }) => (this.#hasMoved ||= target !== this.#box));
    this.#box.addEventListener("click", ({ target }) => {
      const edge = target.closest(".edge");
      this.#hasMoved = true;
      if (edge) this.#slide(this.#seqs().at(edge.id === "earlier" ? 0 : -1));
      else if (target.closest("summary, a")) this.#following = false;
    });
    // Closing a panel can bring the end into view without a scroll event.
    this.#box.addEventListener("toggle", ({ target }) => target.open || this.#noteEnd(), true);
    new ResizeObserver(() => this.#following && this.#scrollTo(this.#box.scrollHeight)).observe(this.#box);
  }

  #save(item) {
    const place = this.#following ? null : this.#anchors.placeInList();
    const filters = { show: this.show, places: this.#places, hasMoved: this.#hasMoved };
    const saved = { address: location.search, place, ...filters, panels: this.#panels, anchors: this.#anchors };
    try {
      sessionStorage.setItem(item, JSON.stringify(saved));
    } catch (error) {
      console.warn(error); // the storage is full, and the page will open at its end
    }
  }

  #restore({ place, show, places, hasMoved, anchors }) {
    this.#match?.stopScrolling();
    [this.show, this.#places, this.#hasMoved, this.#following] = [show, places, hasMoved, !place];
    this.#panels.reopen();
    if (show === this.#live.dataset.show && (!place || byId(place.id))) return this.#arrive({ ...place, anchors });
    this.#destination = { ...place, anchors };
    queueMicrotask(this.#refresh);
  }

  /** `anchors` is given after a reload, when the rest of the page must go back to its place too. */
  #arrive({ id, offset, anchors }) {
    if (anchors) this.#anchors.adopt(anchors);
    const event = byId(id);
    const standIn = event ?? (seqOf(id) && this.#events().find((other) => Number(other.dataset.seq) > seqOf(id)));
    if (event?.querySelector(":scope > details[open]")) unfold(event);
    this.#following = !standIn;
    if (!standIn) this.#scrollTo(this.#box.scrollHeight);
    else if (!anchors || !event) this.#anchors.goTo({ id: standIn.id, offset: event ? offset : 0 });
    if (event && !anchors) this.#anchors.pick(event);
  }

  #leave() {
    this.#match?.stopScrolling();
    this.#anchors.release();
    this.#target = this.#destination = this.#edge = null;
    this.#restingTop = this.#box.scrollTop;
    byId("missing").textContent = "";
  }

  #remember(seq) {
    const query = new URLSearchParams({ ...(this.show !== "all" && { show: this.show }), ...(seq && { at: seq }) });
    history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  }

  #reveal(seq) {
    const event = byId(`e${seq}`);
    this.#hasMoved = true;
    if (!event) {
      byId("missing").textContent = `Event ${seq} is not in this session. It may have been removed, or the link may be wrong.`;
      this.#arrive({ id: seq ? `e${seq}` : null });
      return byId("missing").scrollIntoView({ block: "nearest" });
    }
    unfold(event);
    event.querySelector(":scope > details")?.setAttribute("open", "");
    this.#box.querySelector("[data-linked]")?.removeAttribute("data-linked");
    const stop = event.querySelector("[data-stop]");
    stop.setAttribute("data-linked", "");
    stop.focus({ preventScroll: true });
    const offset = event.getBoundingClientRect().top - this.#box.getBoundingClientRect().top;
    this.#scrollTo(this.#box.scrollTop + offset - this.#box.clientHeight / 4);
    this.#box.scrollIntoView({ block: "nearest" });
    this.#anchors.pick(event);
  }

  /** The reads that must not vanish into a closed fold when more reads join them. */
  #eventsInUse() {
    const isReading = !this.#following && this.show === this.#live.dataset.show;
    return this.#events().filter(
      (event) => !event.closest(".run") && (event.matches(":has(details[open]), :focus-within") || (isReading && isInView(event))),
    );
  }

  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.#box;
    const moved = scrollTop - this.#restingTop;
    if (Math.abs(moved) < 1) return;
    [this.#restingTop, this.#hasMoved] = [scrollTop, true];
    this.#noteEnd();
    const isNearEdge =
      moved < 0
        ? byId("earlier") && scrollTop < NEAR_EDGE_PX
        : byId("later") && scrollHeight - scrollTop - clientHeight < NEAR_EDGE_PX;
    if (isNearEdge && !this.#isSliding) {
      this.#isSliding = true;
      queueMicrotask(this.#refresh);
    }
  }

  #slide(seq) {
    this.#following = false;
    this.#edge = seq;
    this.#refresh();
  }

  #noteEnd() {
    const { scrollTop, scrollHeight, clientHeight } = this.#box;
    this.#following = !byId("later") && scrollHeight - scrollTop - clientHeight < AT_END_PX;
  }

  #scrollTo(top) {
    if (this.#following) byId("event-list-spacer").style.height = "";
    this.#box.scrollTop = top;
    this.#restingTop = this.#box.scrollTop;
  }

  #events() {
    return Array.from(byId("events").querySelectorAll(".event"));
  }

  #seqs() {
    return this.#events().map((event) => Number(event.dataset.seq));
  }
}
