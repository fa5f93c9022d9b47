// Goes to a session's tmux pane, and runs the panel that shows the pane's screen and types there.

import { explain, fetchJson, send } from "./api.js";
import { toast, withCode } from "./toast.js";

const POLL_MS = 1000;
const READING_MS = 700;
const NARROW = matchMedia("(max-width: 640px)");

const byId = (id) => document.getElementById(id);
const pathOf = (session) => `/api/sessions/${encodeURIComponent(session)}`;

let session;
let marks = []; // of the screens that were shown since the last key, oldest first
let markOfText; // of the screen at which the owner began to type
let refusal = "";
let isSending = false;
let latestFetch = 0;
let timer;

/** Goes to the pane of the session that the user is at, or else to that of the longest wait. */
export async function jump(from = document.activeElement) {
  const chosen = (from.closest("[data-session]") ?? byId("live"))?.dataset.session;
  try {
    const { tmux, attach } = await send("POST", `${chosen ? pathOf(chosen) : "/api"}/jump`);
    const selected = `Selected ${tmux.session}:${tmux.windowIndex} ${tmux.window}.`;
    toast(attach ? `${selected} No terminal is attached: run \`${attach}\`` : selected);
  } catch (error) {
    toast(explain(error));
  }
}

export function setUpTerminal(live) {
  const field = byId("terminal-text").elements.text;
  live.addEventListener("click", ({ target }) => {
    const button = target.closest(".terminal-buttons > button, .wait-details > [data-act=reply]");
    if (button?.dataset.act === "jump") jump(button);
    else if (button) openPanel(button, field);
  });
  byId("terminal-keys").addEventListener("click", ({ target }) => {
    if (target.matches("button")) type({ mark: markThatWasRead(), key: target.value });
  });
  field.addEventListener("input", () => (markOfText = field.value ? (markOfText ?? markThatWasRead()) : undefined));
  field.form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const text = field.value;
    if (text && (await type({ mark: markOfText ?? markThatWasRead(), text, enter: true })) && field.value === text) field.value = "";
  });
}

function openPanel(button, field) {
  const chosen = button.closest("[data-session]").dataset.session;
  if (chosen !== session) field.value = "";
  [session, marks, markOfText, refusal] = [chosen, [], undefined, ""];
  byId("terminal-title").textContent = button.dataset.heading;
  byId("terminal-screen").replaceChildren();
  showState("");
  byId("terminal").showModal();
  if (matchMedia("(pointer: fine)").matches) field.focus();
  poll();
}

/** A screen that has only just appeared was not read. The older mark makes the board refuse a key that was meant for it. */
const markThatWasRead = () => (marks.findLast(({ at }) => performance.now() - at >= READING_MS) ?? marks[0])?.mark;

async function type(body) {
  if (isSending || !body.mark) return false;
  isSending = true;
  latestFetch++;
  showState("");
  const target = session;
  const failure = await send("POST", `${pathOf(target)}/keys`, body).then(() => "", explain);
  if (failure && (target !== session || !byId("terminal").open)) toast(failure);
  else refusal = failure;
  [marks, markOfText, isSending] = [[], undefined, false];
  await poll();
  return !failure;
}

async function poll() {
  clearTimeout(timer);
  if (!byId("terminal").open || isSending) return;
  const thisFetch = ++latestFetch;
  const screen = document.hidden ? null : await fetchJson(`/ui/s/${encodeURIComponent(session)}/screen`).catch((error) => error);
  if (thisFetch !== latestFetch) return;
  if (screen instanceof Error) {
    marks = [];
    showState(explain(screen));
  } else if (screen) {
    draw(screen.runs);
    marks = [...marks.slice(-2), { mark: screen.mark, at: performance.now() }];
    showState(screen.obstacle ? `No keys can be sent: ${screen.obstacle}.` : "");
  }
  timer = setTimeout(poll, POLL_MS);
}

/** `problem` says why no key can be sent now. */
function showState(problem) {
  const note = byId("terminal-note");
  const text = problem || refusal || "This is the agent’s terminal. Send types the text and presses Enter.";
  if (note.dataset.text !== text) note.replaceChildren(withCode((note.dataset.text = text)));
  note.classList.toggle("error", Boolean(problem || refusal));
  byId("terminal-screen").classList.toggle("stale", !marks.length);
  for (const button of byId("terminal").querySelectorAll("[data-act]")) {
    // A disabled button would lose the focus, so one that only waits for the last key is merely marked.
    button.disabled = Boolean(problem);
    button.ariaDisabled = isSending || !marks.length;
  }
}

function draw(runs) {
  const screen = byId("terminal-screen");
  const fresh = document.createElement("pre");
  let blankLines = 1;
  for (const line of linesOf(runs)) {
    blankLines = line.length ? 0 : blankLines + 1;
    if (blankLines < 2) fresh.append(...line.map(coloured), "\n");
  }
  if (fresh.innerHTML === screen.innerHTML) return;
  const isAtEnd = screen.scrollHeight - screen.scrollTop - screen.clientHeight < 8;
  screen.replaceChildren(...fresh.childNodes);
  if (isAtEnd) screen.scrollTop = screen.scrollHeight;
}

/** Each line's runs, without the spaces at its end. */
function linesOf(runs) {
  const lines = [[]];
  for (const [text, style] of runs) {
    text.split("\n").forEach((part, index) => (index ? lines.push([[part, style]]) : lines.at(-1).push([part, style])));
  }
  for (const line of lines) {
    while (line.length && !(line.at(-1)[0] = line.at(-1)[0].trimEnd())) line.pop();
  }
  return lines;
}

/** On a phone, the rules and gaps that fill a wide terminal are shortened, since each would wrap over several lines. */
function coloured([text, [ink, shade]]) {
  const span = document.createElement("span");
  span.textContent = NARROW.matches ? text.replace(/([\u2500-\u259f])\1{24,}/g, (_, one) => one.repeat(24)).replace(/ {12,}/g, "  ") : text;
  if (shade || ink) {
    span.className = shade ? "shaded" : "tinted";
    span.style.setProperty(shade ? "--shade" : "--ink", shade ?? ink);
  }
  return span;
}
