// Formats each <time data-ts data-as> in the reader's time zone, and updates those that change with the clock.

const format = (options) => new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options }).format;
const minute = format({ hour: "2-digit", minute: "2-digit" });
const second = format({ hour: "2-digit", minute: "2-digit", second: "2-digit" });
const day = format({ month: "short", day: "numeric" });
const weekday = format({ weekday: "short" });
const dayOfYear = format({ year: "numeric", month: "short", day: "numeric" });
const full = format({ dateStyle: "medium", timeStyle: "long" });

// `day`, `date` and `soon` change at midnight, because they leave out today's date.
const RUNNING = "[data-as=clock], [data-as=ago], [data-as=day], [data-as=date], [data-as=soon]";

let skew = 0;

/** The daemon may be on another machine, whose clock is the one that stamped the events. */
export function setClock(boardNow) {
  const measured = boardNow - Date.now() / 1000;
  if (Math.abs(measured - skew) > 2) skew = measured;
}

export const now = () => Date.now() / 1000 + skew;

function span(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const two = (number) => String(Math.floor(number)).padStart(2, "0");
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${two(whole % 60)}s`;
  return `${Math.floor(whole / 3600)}h ${two((whole % 3600) / 60)}m`;
}

function dayUnlessToday(date) {
  const today = new Date(now() * 1000);
  if (date.toDateString() === today.toDateString()) return "";
  return date.getFullYear() === today.getFullYear() ? day(date) : dayOfYear(date);
}

function ago(date, age) {
  if (age < 60) return "just now";
  if (age < 3600) return `${Math.floor(age / 60)}m ago`;
  return age < 86_400 ? `${Math.floor(age / 3600)}h ago` : dayUnlessToday(date) || minute(date);
}

/** A time that is to come. Its weekday is enough while that cannot be taken for today's, and it needs no year. */
function soon(date, age) {
  const otherDay = dayUnlessToday(date) && (-age < 6 * 86_400 ? weekday(date) : day(date));
  return [otherDay, minute(date)].filter(Boolean).join(" ");
}

const STYLES = {
  clock: (_, age) => span(age),
  ago,
  time: second,
  day: dayUnlessToday,
  date: (date) => [dayUnlessToday(date), minute(date)].filter(Boolean).join(", "),
  soon,
  full,
};

export function formatTimes(root, selector = "time[data-ts]") {
  for (const element of root.querySelectorAll(selector)) {
    const ts = Number(element.dataset.ts);
    const text = STYLES[element.dataset.as](new Date(ts * 1000), now() - ts);
    if (!element.firstChild) element.append(text);
    else if (element.firstChild.data !== text) element.firstChild.data = text;
  }
}

export function runClocks() {
  formatTimes(document);
  setInterval(() => document.hidden || formatTimes(document, RUNNING), 1000);
  addEventListener("pointerover", ({ target }) => {
    if (target.matches("time[data-ts]")) target.title = full(new Date(target.dataset.ts * 1000));
  });
}
