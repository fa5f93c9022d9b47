// j and k walk the elements marked data-stop. Any other key presses the element whose data-key names it.

export const stops = () => [...document.querySelectorAll("[data-stop]")].filter((stop) => stop.checkVisibility());

function step(direction) {
  const all = stops();
  const item = document.activeElement.closest(".row, .event, .run");
  const index = all.indexOf(item?.querySelector("[data-stop]"));
  const top = (all[0]?.closest(".event-list") ?? document.querySelector("main")).getBoundingClientRect().top;
  const inView = all.find((stop) => stop.getBoundingClientRect().top >= Math.max(top, 0));
  const next = index < 0 ? inView : all[index + direction];
  next?.focus({ preventScroll: true, focusVisible: true });
  (next?.closest(".row") ?? next)?.scrollIntoView({ block: "nearest" });
}

function press(key) {
  const selector = `[data-key="${CSS.escape(key)}"]`;
  const target =
    document.activeElement.closest(".row")?.querySelector(selector) ??
    document.querySelector(`${selector}:not(.row *)`) ??
    (key === "/" ? document.querySelector(".pills [aria-current]") : null);
  if (key === "/") target?.focus();
  else target?.click();
  return Boolean(target);
}

let isPaused = false;

/** Turns the shortcuts off while the focus is on its way to a text field, since what is typed is meant for that field. */
export async function pauseKeysUntil(promise) {
  isPaused = true;
  await promise;
  isPaused = false;
}

/** `commands` holds a function for each key that presses no element. */
export function watchKeys(commands) {
  addEventListener("keydown", (event) => {
    if (isPaused || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (event.target.matches("input, textarea, select")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
    else if (Object.hasOwn(commands, event.key)) commands[event.key]();
    else if (!press(event.key)) return;
    event.preventDefault();
  });
}
