// An action must reach only what it was aimed at. So a button that has just appeared, moved or changed its meaning
// takes no click, and the second half of a double click, double tap or double key press does nothing.

const SETTLE_MS = 700;
const FINGER_PX = 24;
const UNCLICKABLE = { pointerEvents: ["none", "none"] };
const ACTIONS = "[data-act], .answers button";
// These can be pressed as soon as they show, but they too uncover or move things when pressed.
const PASSING_ACTIONS = ".toast button, dialog button";
// With these keys the user picks a new target.
const MOVING_KEYS = new Set(["j", "k", "r", "Tab"]);

const movedAt = new WeakMap();
const changedAt = new WeakMap();
let lastClick = null;
let focusHandedAt;

const isRecent = (time) => performance.now() - time < SETTLE_MS;

export const hasJustMoved = (row) => isRecent(movedAt.get(row));

/** Moves the focus after an action. A key that follows at once was still meant for the element that had the focus. */
export function handFocusTo(element) {
  element?.focus({ preventScroll: true });
  focusHandedAt = performance.now();
}

/** Returns a wrapper for redraws. Any redraw that can move an action's button must go through it. */
export function guardActions(live) {
  const measureAll = () => new Map(Array.from(live.querySelectorAll(ACTIONS), (button) => [button, measure(button)]));

  addEventListener("click", checkClick, true);
  // Otherwise the second tap would still put the focus in a field that has moved under the finger.
  addEventListener("mousedown", (event) => repeatsLastClick(event) && event.preventDefault(), true);
  addEventListener("keydown", checkKey, true);
  const guardAnswers = () => live.querySelectorAll(".answers button").forEach((one) => one.animate(UNCLICKABLE, SETTLE_MS));
  guardAnswers();
  // The answers show only once the sign-in is known, which can take longer than their guard lasts.
  const signIn = { attributeFilter: ["data-may-act"], attributeOldValue: true };
  new MutationObserver(([{ oldValue }]) => oldValue === "true" || guardAnswers()).observe(document.documentElement, signIn);

  return (draw) => {
    const before = measureAll();
    draw();
    for (const [button, now] of measureAll()) {
      const was = before.get(button);
      const hasChanged = was?.meaning !== now.meaning;
      if (hasChanged) changedAt.set(button, performance.now());
      if (now.isInView && (hasChanged || Math.hypot(was.top - now.top, was.right - now.right) >= 1)) {
        button.animate(UNCLICKABLE, SETTLE_MS);
        movedAt.set(button.closest(".row") ?? button, performance.now());
      }
    }
  };
}

/** Relative to the viewport: if the page shrinks while scrolled to its end, everything above moves on screen. */
function measure(button) {
  // A row's own button is in its corner. Measuring it would lay out the rows that the browser skips as out of view.
  const row = button.matches(".row > *") ? button.parentNode : null;
  const { top, right, bottom } = (row ?? button).getBoundingClientRect();
  const meaning = [button.dataset.act, button.dataset.sessions, row?.matches(".waiting")].join();
  // A button that is hidden until the sign-in is known has an empty box at 0, and must count as in view.
  return { top, right, meaning, isInView: bottom >= 0 && top < innerHeight };
}

// A click that a key has caused has a `detail` of 0.
const repeatsLastClick = ({ detail, clientX, clientY }) =>
  detail > 0 && isRecent(lastClick?.at) && Math.hypot(clientX - lastClick.x, clientY - lastClick.y) < FINGER_PX;

/** A key acts on what has the focus, wherever that has moved. Whoever has typed a reason has seen the request. */
function isKeyTooEarly(button) {
  if (button.form?.elements.reason?.value) return false;
  return isRecent(changedAt.get(button)) || isRecent(focusHandedAt);
}

function checkClick(event) {
  const action = event.target.closest(ACTIONS);
  if (repeatsLastClick(event) || (action && (event.detail ? event.detail > 1 : isKeyTooEarly(action)))) {
    event.preventDefault();
    event.stopImmediatePropagation();
  } else if (event.detail) {
    const isAction = action || event.target.closest(PASSING_ACTIONS);
    lastClick = isAction ? { x: event.clientX, y: event.clientY, at: performance.now() } : null;
  }
}

/** A key that is held down acts once. */
function checkKey(event) {
  lastClick = null;
  if (MOVING_KEYS.has(event.key)) focusHandedAt = undefined;
  if (!event.repeat) return;
  const selector = `:is(${ACTIONS})[data-key="${CSS.escape(event.key)}"]`;
  const isShortcut = !event.target.matches("input, textarea") && document.querySelector(selector);
  if (isShortcut || (event.key === "Enter" && event.target.closest(`${ACTIONS}, ${PASSING_ACTIONS}, .answers`))) {
    event.preventDefault();
    event.stopImmediatePropagation();
  }
}
