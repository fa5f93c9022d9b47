// Keeps the window's place while a list is redrawn. The browser's own scroll anchoring holds on to one element, and
// follows it even to another part of the page.

/** Runs `draw`, and then scrolls so that those of `elements` that were in view stay where they were. */
export function keepPlace(elements, draw) {
  const root = document.documentElement;
  const before = elements
    .map((element) => ({ element, parent: element.parentNode, box: element.getBoundingClientRect() }))
    .filter(({ box }) => box.bottom > 0 && box.top < innerHeight);
  const scrolled = scrollY;
  root.style.overflowAnchor = "none";
  draw();
  // The element that moved least is the one to go by, since the others were reordered or pushed by a neighbour.
  const [shift] = before
    .filter(({ element, parent }) => element.isConnected && element.parentNode === parent)
    .map(({ element, box }) => element.getBoundingClientRect().top + scrollY - (box.top + scrolled))
    .sort((a, b) => Math.abs(a) - Math.abs(b));
  // At the top of the page, whatever arrives comes into view.
  const wanted = scrolled && scrolled + (shift ?? 0);
  if (Math.abs(wanted - scrollY) >= 1) scrollTo(scrollX, wanted);
  requestAnimationFrame(() => root.style.removeProperty("overflow-anchor"));
}
