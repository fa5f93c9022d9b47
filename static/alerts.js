// Alerts the owner outside the page: a count in the tab's title and icon, and desktop notifications.

import { now } from "./clocks.js";
import { isTeam } from "./team.js";
import { toast } from "./toast.js";

const MAX_AGE_SECONDS = 300;
const REMEMBERED = 500;
const MARKS = { failed: "✗ ", died: "✗ ", done: "✓ ", interrupted: "", stopped: "" };

/** "blocked", the outcome of the turn, or "stopped" where the outcome is not known. */
const wordFor = (alert) => (alert.group === "blocked" ? "blocked" : (alert.outcome ?? "stopped"));

const needWords = (count) => (isTeam ? "waiting" : `need${count === 1 ? "s" : ""} you`);

const button = document.getElementById("notify");
let name = document.title;
let counts = {};

export function setTabTitle(title) {
  name = title;
  const { blocked } = counts;
  const stopped = Object.entries(MARKS).map(([word, mark]) => counts[word] && `${mark}${counts[word]} ${word}`);
  const parts = [blocked && `(${blocked}) ${needWords(blocked)}`, ...stopped, name];
  document.title = parts.filter(Boolean).join(" · ");
}

/** False until the stream has told. */
export const isNobodyWaiting = () => counts.blocked === 0;

export function showCounts(alerts) {
  const count = (word) => new Set(alerts.filter((alert) => wordFor(alert) === word).map((alert) => alert.session)).size;
  const fresh = Object.fromEntries(["blocked", ...Object.keys(MARKS)].map((word) => [word, count(word)]));
  if (Object.keys(fresh).every((word) => fresh[word] === counts[word])) return;
  counts = fresh;
  const { blocked } = counts;
  setTabTitle(name);
  document.getElementById("favicon").href = alerts.length ? badge(counts) : "/static/icon.svg";
  const link = document.getElementById("blocked-count");
  link.hidden = !blocked;
  const words = Object.assign(document.createElement("span"), { textContent: ` ${needWords(blocked)}` });
  link.replaceChildren(blocked, words);
}

/** An amber diamond for blocked. Else a disc: red if any session failed or died, green if all are done, or grey. */
function badge({ blocked, failed, died, done, interrupted, stopped }) {
  const colour = failed || died ? "#ff8a80" : interrupted || stopped ? "#b4b9c2" : "#62d196";
  const shape = blocked
    ? '<path d="M16-2 34 16 16 34-2 16z" fill="#fbb63c"/>'
    : `<circle cx="16" cy="16" r="16" fill="${colour}"/>`;
  const count = blocked || failed + died + done + interrupted + stopped;
  const style = 'x="16" y="23" text-anchor="middle" font-family="sans-serif" font-size="20" font-weight="700"';
  const text = `<text ${style}>${count > 9 ? "9+" : count}</text>`;
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32">${shape}${text}</svg>`;
  return `data:image/svg+xml,${encodeURIComponent(svg)}`;
}

const enabledAt = () => globalThis.Notification?.permission === "granted" && Number(localStorage.getItem("notify"));

/** Shows each alert once, whichever tab holds the stream: the keys already shown are kept in local storage. */
export function notify(alerts) {
  const since = enabledAt();
  if (!since) return;
  const shown = JSON.parse(localStorage.getItem("told") ?? "[]");
  const oldest = Math.max(since, now() - MAX_AGE_SECONDS);
  const recent = alerts.filter((alert) => alert.at >= oldest).slice(0, REMEMBERED);
  const unshown = recent.filter((alert) => !shown.includes(alert.key));
  if (!unshown.length) return;
  localStorage.setItem("told", JSON.stringify([...shown, ...unshown.map((alert) => alert.key)].slice(-REMEMBERED)));
  for (const alert of unshown) {
    const word = wordFor(alert);
    const isBlocked = word === "blocked";
    const state = isBlocked ? `Needs ${isTeam ? "its owner" : "you"}` : word[0].toUpperCase() + word.slice(1);
    const who = [alert.who, alert.project && `in ${alert.project}`, alert.branch && `on ${alert.branch}`].filter(Boolean).join(" ");
    const notification = new Notification(`${state}: ${alert.title ?? who}`, {
      body: [alert.title && who, alert.text].filter(Boolean).join("\n"),
      tag: alert.key,
      icon: "/static/icon.svg",
      requireInteraction: isBlocked,
      silent: !isBlocked,
    });
    notification.onclick = () => open(`/s/${encodeURIComponent(alert.session)}`, "board-session")?.focus();
  }
}

export function setUpNotifications() {
  const show = () => button.setAttribute("aria-pressed", Boolean(enabledAt()));
  show();
  addEventListener("storage", show);
  button.onclick = async () => {
    if (enabledAt()) {
      localStorage.removeItem("notify");
      toast("Notifications are off.");
    } else if ((await globalThis.Notification?.requestPermission()) === "granted") {
      localStorage.setItem("notify", now());
      const when = isTeam ? "any member’s session waits for its owner" : "a session needs you or is done";
      toast(`You will be told when ${when}, while any tab of the board is open.`);
    } else {
      toast("The browser blocks notifications from this address. Allow them in its site settings.");
    }
    show();
  };
}
