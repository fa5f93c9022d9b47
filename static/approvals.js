// Allow and Deny, where the focus goes before and after them, and whether this browser is signed in to use them.

import { isNobodyWaiting } from "./alerts.js";
import { explain, fetchJson, send } from "./api.js";
import { isKeyItem, returnHereAfterSignIn } from "./credential.js";
import { pauseKeysUntil } from "./keys.js";
import { handFocusTo } from "./misclicks.js";
import { toast } from "./toast.js";

const REPLY_HASH = "#reply";
const NAVIGATION_MS = 3000;

const visible = (selector) => [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility());
const firstWaitingRow = () => visible(".row.waiting [data-stop]")[0];

/** Returns a wrapper for redraws. Any redraw that can close a request must go through it. */
export function setUpApprovals(live, refresh) {
  const answered = new WeakSet();

  async function answer(form, body) {
    if (answered.has(form)) return;
    answered.add(form);
    // Safari does not focus a button that is clicked.
    if (!form.contains(document.activeElement)) form.focus({ preventScroll: true });
    try {
      await send("POST", `/api/approvals/${form.dataset.question}`, body);
      toast(body.decision === "allow" ? "Allowed." : "Denied.");
    } catch (error) {
      answered.delete(form);
      toast(explain(error));
      return checkSignIn();
    }
    live.dispatchEvent(new Event("answered"));
    refresh();
  }

  live.addEventListener("click", ({ target }) => {
    if (target.matches("[data-allow]")) answer(target.form, { decision: "allow" });
  });
  live.addEventListener("submit", (event) => {
    if (!event.target.matches(".approval")) return;
    event.preventDefault();
    answer(event.target, { decision: "deny", reason: event.target.elements.reason.value });
  });
  addEventListener("storage", ({ key }) => isKeyItem(key) && checkSignIn());
  setUpUnsentReason();
  const isSignInKnown = live.querySelector(".approval") && checkSignIn();
  if (location.hash === REPLY_HASH) {
    history.replaceState(null, "", location.pathname + location.search);
    pauseKeysUntil(Promise.resolve(isSignInKnown).then(focusRequest));
  }

  return (draw) => {
    const focused = document.activeElement;
    const form = focused.closest(".approval");
    const before = [...live.querySelectorAll(".approval")];
    draw();
    // A restart may end the sign-in's right to act. It also gives each open request a new id, so this check follows.
    if ([...live.querySelectorAll(".approval")].some((one) => !before.includes(one))) checkSignIn();
    if (!form || form.isConnected) return;
    if (focused.name === "reason" && !answered.has(form)) return keepTyping(focused);
    // The focus goes to the next request as a whole, where no key answers it and a phone shows no keyboard.
    const following = before.slice(before.indexOf(form)).find((one) => one.checkVisibility());
    const next = following ?? visible(".approval")[0] ?? firstWaitingRow() ?? document.querySelector("[data-requests]");
    handFocusTo(next);
    if (next && answered.has(form)) reveal(next);
  };
}

/** Scrolls as little as it takes to show a request from its first line. */
function reveal(request) {
  const whole = request.closest(".row") ?? request;
  whole.scrollIntoView({ block: whole.getBoundingClientRect().top < 0 ? "start" : "nearest" });
}

/** Focuses the request that the user is at, or else the first on this page. Returns false if there is none. */
function focusRequest() {
  const { activeElement } = document;
  const own = activeElement.closest(".approval") ?? activeElement.closest(".row")?.querySelector(".approval");
  const form = own ?? visible(".approval")[0];
  const target = form?.elements.reason.checkVisibility() ? form.elements.reason : (form ?? firstWaitingRow());
  if (!target) return false;
  reveal(target);
  target.focus({ focusVisible: true });
  return true;
}

/** Goes to the first request: on this page, or else on the unfiltered board. */
export function goToRequest() {
  if (focusRequest()) return;
  if (isNobodyWaiting() || location.pathname + location.search === "/") return toast("Nobody is waiting for you.");
  pauseKeysUntil(new Promise((resolve) => setTimeout(resolve, NAVIGATION_MS)));
  location.assign(`/${REPLY_HASH}`);
}

/** Moves a reason whose request has closed to a field of its own. Otherwise the next letters would be shortcuts. */
function keepTyping(reason) {
  const field = document.getElementById("unsent-reason");
  field.parentNode.hidden = false;
  field.value = reason.value;
  field.focus({ preventScroll: true });
}

function setUpUnsentReason() {
  const field = document.getElementById("unsent-reason");
  field.addEventListener("keydown", ({ key, isComposing }) => {
    if (key !== "Enter" || isComposing) return;
    field.blur();
    toast("The request had closed, so your reason was not sent.");
  });
  // A field also blurs when its window does, but then it keeps the focus for the user's return.
  field.addEventListener("blur", () => (field.parentNode.hidden = document.activeElement !== field));
}

export async function checkSignIn() {
  try {
    const { mayAct } = await fetchJson("/ui/sign-in");
    const focused = document.activeElement;
    document.documentElement.dataset.mayAct = mayAct;
    if (!mayAct && location.pathname.startsWith("/s/") && visible(".approval").length) returnHereAfterSignIn();
    if (!mayAct && focused.name === "reason") keepTyping(focused);
  } catch (error) {
    console.warn(error);
  }
}
