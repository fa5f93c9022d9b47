// Calls the owner from outside the page: a count in the tab's title and icon, and desktop notifications.

import { now } from "./clocks.js";
import { toast } from "./toast.js";

const STILL_NEWS_SECONDS = 300;
const REMEMBERED = 500;

const button = document.getElementById("notify");
let name = document.title;
let counts = { needs: 0, done: 0 };

export function nameTab(title) {
  name = title;
  const { needs, done } = counts;
  const parts = [needs && `(${needs}) need${needs === 1 ? "s" : ""} you`, done && `✓ ${done} done`, name];
  document.title = parts.filter(Boolean).join(" · ");
}

export function showCounts(alerts) {
  const count = (group) => new Set(alerts.filter((alert) => alert.group === group).map((alert) => alert.session)).size;
  const [needs, done] = [count("needs"), count("done")];
  if (needs === counts.needs && done === counts.done) return;
  counts = { needs, done };
  nameTab(name);
  document.getElementById("favicon").href = needs || done ? badge(needs, done) : "/static/icon.svg";
  const calling = document.getElementById("calling");
  calling.hidden = !needs;
  calling.textContent = `${needs} need${needs === 1 ? "s" : ""} you`;
}

/** An amber diamond for blocked, and a green disc for done. */
function badge(needs, done) {
  const shape = needs
    ? '<path d="M16-2 34 16 16 34-2 16z" fill="#fbb63c"/>'
    : '<circle cx="16" cy="16" r="16" fill="#62d196"/>';
  const count = needs || done;
  const style = 'x="16" y="23" text-anchor="middle" font-family="sans-serif" font-size="20" font-weight="700"';
  const text = `<text ${style}>${count > 9 ? "9+" : count}</text>`;
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32">${shape}${text}</svg>`;
  return `data:image/svg+xml,${encodeURIComponent(svg)}`;
}

const enabledAt = () => globalThis.Notification?.permission === "granted" && Number(localStorage.getItem("notify"));

/** Once for each change, whichever tab holds the stream: what was told is kept where all of them can read it. */
export function notify(alerts) {
  const since = enabledAt();
  if (!since) return;
  const told = JSON.parse(localStorage.getItem("told") ?? "[]");
  const oldest = Math.max(since, now() - STILL_NEWS_SECONDS);
  const recent = alerts.filter((alert) => alert.at >= oldest).slice(0, REMEMBERED);
  const news = recent.filter((alert) => !told.includes(alert.key));
  if (!news.length) return;
  localStorage.setItem("told", JSON.stringify([...told, ...news.map((alert) => alert.key)].slice(-REMEMBERED)));
  for (const alert of news) {
    const isBlocked = alert.group === "needs";
    const state = isBlocked ? "Needs you" : alert.failed ? "Failed" : "Done";
    const notification = new Notification(`${state}: ${alert.who}${alert.project ? ` in ${alert.project}` : ""}`, {
      body: alert.text ?? "",
      tag: alert.key,
      icon: "/static/icon.svg",
      requireInteraction: isBlocked,
      silent: !isBlocked,
    });
    notification.onclick = () => open(`/s/${encodeURIComponent(alert.session)}`, "board-session")?.focus();
  }
}

export function offerNotifications() {
  const show = () => button.setAttribute("aria-pressed", Boolean(enabledAt()));
  show();
  addEventListener("storage", show);
  button.onclick = async () => {
    if (enabledAt()) {
      localStorage.removeItem("notify");
      toast("Notifications are off.");
    } else if ((await globalThis.Notification?.requestPermission()) === "granted") {
      localStorage.setItem("notify", now());
      toast("You will be told when a session needs you or is done, while any tab of the board is open.");
    } else {
      toast("The browser blocks notifications from this address. Allow them in its site settings.");
    }
    show();
  };
}
