// The timeline holds a fixed number of events. That window follows the latest event, or slides as the reader scrolls.

import { LinkedMatch } from "./matches.js";
import { morph } from "./morph.js";

const AT_END_PX = 24;
const NEAR_EDGE_PX = 500;

const byId = (id) => document.getElementById(id);

export class Timeline {
  #live;
  #box = byId("event-list");
  #refresh;
  #target = null;
  #edge = null;
  #wantsAll = false;
  #restingTop = 0;
  #isSliding = false;
  #match = null;

  constructor(live, refresh) {
    this.#live = live;
    this.#refresh = refresh;
    this.show = live.dataset.show;
    this.#box.addEventListener("scroll", () => this.#scrolled());
    this.#box.addEventListener("click", ({ target }) => {
      const edge = target.closest(".edge");
      if (edge) this.#slide(this.#seqs().at(edge.id === "earlier" ? 0 : -1));
      else if (target.closest("summary")) this.#following = false;
    });
    // Closing a panel can bring the end into view without a scroll event.
    this.#box.addEventListener("toggle", ({ target }) => target.open || this.#noteEnd(), true);
    new ResizeObserver(() => this.#following && this.#scrollTo(this.#box.scrollHeight)).observe(this.#box);
    const address = new URLSearchParams(location.search);
    const linked = Number(address.get("at"));
    if (linked) this.#reveal(linked);
    else this.#following = true;
    if (byId(`e${linked}`) && address.has("mark")) {
      const scrollBy = (distance) => this.#scrollTo(this.#box.scrollTop + distance);
      this.#match = new LinkedMatch(byId(`e${linked}`), live.dataset.session, address.getAll("mark"), scrollBy);
    }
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
    const at = this.#target ?? this.#edge ?? (this.#following ? null : this.#topmost()?.dataset.seq);
    const canKeep = seqs.length && this.show === this.#live.dataset.show && !this.#wantsAll;
    const known = canKeep ? { cursor: this.#live.dataset.cursor, first: seqs[0], last: seqs.at(-1) } : {};
    return new URLSearchParams({ show: this.show, ...(at && { at }), ...known });
  }

  apply(fresh) {
    const missing = Array.from(fresh.querySelectorAll("[data-keep]")).filter((stub) => !byId(stub.id));
    this.#wantsAll = missing.length > 0 && !this.#wantsAll;
    if (this.#wantsAll) return this.#refresh();
    for (const stub of missing) stub.remove();
    this.#scrolled();
    const anchor = this.#following ? null : this.#topmost();
    const top = anchor && this.#topOf(anchor);
    const inUse = Array.from(this.#box.querySelectorAll(".event:not(.run *):is(:has(details[open]), :focus-within)"));
    morph(this.#live, fresh);
    for (const event of inUse) this.#unfold(event);
    this.#match?.mark();
    const target = this.#target;
    [this.#target, this.#edge, this.#isSliding] = [null, null, false];
    if (target) this.#reveal(target);
    else if (this.#following) this.#scrollTo(this.#box.scrollHeight);
    else if (anchor?.isConnected) this.#scrollTo(this.#box.scrollTop + this.#topOf(anchor) - top);
  }

  jump(seq) {
    if (!byId(`e${seq}`)) this.show = "all";
    this.#following = false;
    this.#target = seq;
    this.#remember(seq);
    this.#refresh();
  }

  /** Goes to the latest event of this kind. */
  follow(show = this.show) {
    this.show = show;
    this.#following = true;
    this.#target = this.#edge = null;
    this.#restingTop = this.#box.scrollTop;
    this.#remember(null);
    this.#refresh();
  }

  #remember(seq) {
    this.#match?.stopScrolling();
    const query = new URLSearchParams({ ...(this.show !== "all" && { show: this.show }), ...(seq && { at: seq }) });
    history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  }

  #reveal(seq) {
    const event = byId(`e${seq}`);
    if (!event) return this.#noteEnd();
    this.#unfold(event);
    event.querySelector(":scope > details")?.setAttribute("open", "");
    this.#box.querySelector("[data-linked]")?.removeAttribute("data-linked");
    const stop = event.querySelector("[data-stop]");
    stop.setAttribute("data-linked", "");
    stop.focus({ preventScroll: true });
    this.#scrollTo(this.#box.scrollTop + this.#topOf(event) - this.#box.clientHeight / 4);
    this.#box.scrollIntoView({ block: "nearest" });
  }

  #unfold(event) {
    event.closest(".run > details")?.setAttribute("open", "");
  }

  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.#box;
    const moved = scrollTop - this.#restingTop;
    if (Math.abs(moved) < 1) return;
    this.#restingTop = scrollTop;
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
    this.#box.scrollTop = top;
    this.#restingTop = this.#box.scrollTop;
  }

  #seqs() {
    return Array.from(this.#box.querySelectorAll(".event"), (event) => Number(event.dataset.seq));
  }

  /** The event's offset in the list. For an event in a collapsed run, the run's offset. */
  #topOf(event) {
    const shown = event.closest(".run:not(:has(> details[open]))") ?? event;
    return shown.getBoundingClientRect().top - this.#box.getBoundingClientRect().top;
  }

  #topmost() {
    const events = Array.from(this.#box.querySelectorAll(".event"));
    return events.find((event) => this.#topOf(event) >= 0) ?? events.at(-1);
  }
}
