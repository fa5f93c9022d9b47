// Marks what a search found in the event that its hit links to, and scrolls there.

import { fetchJson } from "./api.js";

const CONTEXT_CHARS = 300;
const WORD = /[\p{L}\p{N}\p{M}]+|\p{So}/gu;
const BETWEEN_WORDS = "[^\\p{L}\\p{N}\\p{M}\\p{So}]*"; // nothing that WORD matches, or a pattern could backtrack
const LETTER = "[\\p{L}\\p{N}]";
const NOT_CONTENT = "svg, time, .visually-hidden, .speaker, .lazy > .faint, .unshown > p, .message-text summary";

/** Any punctuation may stand between the words, since Markdown and diffs are not drawn as they were written. */
function patternsOf(mark) {
  const words = mark.match(WORD)?.join(BETWEEN_WORDS);
  if (!words) return [];
  // The strictest that matches is used, so that 4.17.2 marks no 4.17.21 and yet "total" is marked in cartTotal.
  const [start, end] = [`(?<!${LETTER})`, `(?!${LETTER})`];
  return [start + words + end, words + end, start + words, words].map((source) => new RegExp(source, "giu"));
}

function spansIn(text, patterns) {
  for (const pattern of patterns) {
    const spans = Array.from(text.matchAll(pattern), (found) => [found.index, found.index + found[0].length]);
    if (spans.length) return spans;
  }
  return [];
}

/** The text that an element shows, and where each of its text nodes starts in that text. */
function shownText(element) {
  const pieces = [];
  let text = "";
  let block = null;
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const [node, parent] = [walker.currentNode, walker.currentNode.parentElement];
    if (parent.closest(NOT_CONTENT) || !parent.checkVisibility()) continue;
    if (block !== (block = parent.closest("div, p, li, pre, td, th, .summary"))) text += "\n";
    pieces.push({ node, start: text.length });
    text += node.data;
  }
  return { text, pieces };
}

/** Wraps the spans, which are in order and may cross elements. Returns the first `<mark>` of each. */
function wrap(pieces, spans) {
  const firsts = [];
  let index = pieces.length - 1;
  for (const [start, end] of spans.toReversed()) {
    let mark;
    for (; index >= 0; index--) {
      const piece = pieces[index];
      if (piece.start < end && piece.node.length > start - piece.start) {
        if (end - piece.start < piece.node.length) piece.node.splitText(end - piece.start);
        const matched = piece.node.splitText(Math.max(0, start - piece.start));
        if (matched.data.trim()) {
          mark = document.createElement("mark");
          matched.replaceWith(mark);
          mark.append(matched);
        }
      }
      if (piece.start <= start) break;
    }
    firsts.push(mark);
  }
  return firsts.reverse();
}

const stringsIn = (value) => (typeof value === "object" ? Object.values(value ?? {}).flatMap(stringsIn) : [String(value)]);

export class LinkedMatch {
  #id;
  #session;
  #patterns;
  #scrollBy;
  #best = null;
  #unshown = null;
  #mayScroll = true;
  #hasAskedForText = false;

  /** `marks` are the texts to mark, the one to scroll to first. `scrollBy` moves the list of events. */
  constructor(event, session, marks, scrollBy) {
    [this.#id, this.#session, this.#scrollBy] = [event.id, session, scrollBy];
    this.#patterns = marks
      .map((mark) => [...new Set([mark, mark.normalize("NFD")])].flatMap(patternsOf))
      .filter((patterns) => patterns.length);
    if (!this.#patterns.length) return;
    // A panel's content arrives after the panel is opened, and again whenever the event is revised.
    new MutationObserver((changes) => {
      if (changes.some(({ target }) => target.matches(".lazy"))) this.mark();
    }).observe(event, { childList: true, subtree: true });
    for (const name of ["wheel", "touchmove", "pointerdown", "keydown"]) {
      addEventListener(name, () => this.stopScrolling(), { once: true, passive: true });
    }
    for (const fold of event.querySelectorAll("details")) fold.open = true;
    this.mark();
  }

  /** Once the reader has moved, a panel that arrives late must not take them back. */
  stopScrolling() {
    this.#mayScroll = false;
  }

  /** Also puts the marks back after a refresh has drawn the event again. */
  mark() {
    const event = document.getElementById(this.#id);
    if (!event || !this.#patterns.length || event.querySelector("details[open] > .lazy:empty")) return;
    if (this.#best?.isConnected) return;
    if (this.#unshown?.isConnected === false) (event.querySelector("details[open] > .lazy") ?? event).append(this.#unshown);
    for (const mark of event.querySelectorAll("mark")) mark.replaceWith(...mark.childNodes);
    event.normalize();
    const { text, pieces } = shownText(event);
    const found = this.#patterns.map((patterns) => spansIn(text, patterns));
    const spans = [];
    for (const [start, end] of found.flat().sort((a, b) => a[0] - b[0])) {
      if (spans.length && start <= spans.at(-1)[1]) spans.at(-1)[1] = Math.max(end, spans.at(-1)[1]);
      else spans.push([start, end]);
    }
    const marks = wrap(pieces, spans);
    const markAt = ([start]) => marks[spans.findLastIndex((span) => span[0] <= start)];
    const candidates = (found.find((some) => some.length) ?? []).slice(0, 10).map(markAt).filter(Boolean);
    // An event's own line is cut to the window's width, so a match below it is the better place.
    this.#best = candidates.find((mark) => !mark.closest("summary")) ?? candidates[0] ?? null;
    if (!found[0].length && !this.#hasAskedForText) this.#addUnshownText(event).catch(console.warn);
    else if (this.#best && this.#mayScroll) this.#scroll();
  }

  /** The page leaves out some of what is searched: the end of a very long diff, a link's address, a progress line. */
  async #addUnshownText(event) {
    this.#hasAskedForText = true;
    const address = `/api/sessions/${encodeURIComponent(this.#session)}/events?around=${event.dataset.seq}&limit=1`;
    const text = stringsIn((await fetchJson(address)).events).join("\n");
    const [span] = spansIn(text, this.#patterns[0]);
    if (span) {
      const part = (tag, className, textContent) => Object.assign(document.createElement(tag), { className, textContent });
      const excerpt = text.slice(Math.max(0, span[0] - CONTEXT_CHARS), span[1] + CONTEXT_CHARS);
      const line = excerpt.split("\n").find((one) => spansIn(one, this.#patterns[0]).length) ?? excerpt;
      this.#unshown = part("div", "unshown", "");
      this.#unshown.append(
        part("p", "faint", "The match is in a part of this event that is not shown above:"),
        part("pre", "code", line.replace(/[^\P{C}\n\t]/gu, " ")),
      );
    }
    this.#best = null;
    this.mark();
  }

  #scroll() {
    const list = this.#best.closest(".event-list");
    const below = (box) => this.#best.getBoundingClientRect().top - box.getBoundingClientRect().top;
    for (let box = this.#best.parentElement; box !== list; box = box.parentElement) {
      box.scrollTop += below(box) - box.clientHeight / 2;
      if (!box.matches(".summary")) box.scrollLeft += this.#best.getBoundingClientRect().right - box.getBoundingClientRect().right;
    }
    // A match that is already well in view leaves the event's own line in view too.
    if (below(list) < 0 || below(list) > list.clientHeight * 0.8) this.#scrollBy(below(list) - list.clientHeight / 2);
    this.#best.scrollIntoView({ block: "nearest" });
    this.stopScrolling();
  }
}
