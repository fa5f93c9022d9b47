// Remembers which of a session's panels are open, so that they are open again after a filter, a slide or a reload.

const SCROLLING = ".code[tabindex], .diff";

const byId = (id) => document.getElementById(id);
const contentOf = (panel) => panel.querySelector(":scope > .lazy");

export const unfold = (event) => event?.closest(".run > details")?.setAttribute("open", "");

export class OpenPanels {
  #live;
  #panels; // by the id of a <details>: its content's height, and how far each box in it is scrolled
  #unfolded; // the ids of the events in open folds. A fold's own id changes as reads join it, so it cannot serve

  constructor(live, saved = { panels: [], unfolded: [] }) {
    [this.#live, this.#panels, this.#unfolded] = [live, new Map(saved.panels), new Set(saved.unfolded)];
    new MutationObserver((changes) => {
      for (const { target } of changes) if (target.matches(".lazy")) this.#scrollBoxesOf(target.parentNode);
    }).observe(live, { childList: true, subtree: true });
  }

  toJSON() {
    this.note();
    return { panels: [...this.#panels], unfolded: [...this.#unfolded] };
  }

  /** Call it before the page is drawn again. What is not on the page now is remembered as it last was. */
  note() {
    for (const panel of this.#live.querySelectorAll("details[id]:not(#notices *)")) {
      const content = contentOf(panel);
      if (!panel.open) this.#panels.delete(panel.id);
      else if (!content?.firstChild || !content.offsetHeight) this.#panels.set(panel.id, this.#panels.get(panel.id) ?? {});
      else {
        const scrolled = Array.from(content.querySelectorAll(SCROLLING), (box) => box.scrollTop);
        this.#panels.set(panel.id, { height: content.offsetHeight, scrolled });
      }
    }
    for (const event of this.#live.querySelectorAll(".run .event")) {
      if (event.closest(".run > details").open) this.#unfolded.add(event.id);
      else this.#unfolded.delete(event.id);
    }
  }

  reopen() {
    for (const id of this.#unfolded) unfold(byId(id));
    for (const [id, { height }] of this.#panels) {
      const panel = byId(id);
      if (!panel || panel.open) continue;
      panel.open = true;
      // The content is fetched later. Until then the panel has its old height, so that nothing shifts when it comes.
      if (height) contentOf(panel)?.style.setProperty("--height", `${height}px`);
    }
  }

  #scrollBoxesOf(panel) {
    const scrolled = this.#panels.get(panel?.id)?.scrolled;
    if (scrolled) panel.querySelectorAll(SCROLLING).forEach((box, index) => (box.scrollTop = scrolled[index] ?? 0));
  }
}
