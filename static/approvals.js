// Allow and Deny, and whether this browser is signed in to use them.

import { explain, fetchJson, send } from "./api.js";
import { toast } from "./toast.js";

const SETTLE_MS = 700;
const UNCLICKABLE = { pointerEvents: ["none", "none"] };

/** Returns the function to call whenever `live` has been drawn again. */
export function offerAnswers(live, refresh) {
  const places = new WeakMap();

  function lookForRequests() {
    const forms = Array.from(live.querySelectorAll(".approval"));
    // A restart ends the right to act, and also every request. So it is enough to ask at each new one.
    if (forms.some((form) => !places.has(form))) checkSignIn();
    for (const form of forms) {
      const place = Math.round(form.getBoundingClientRect().top + scrollY);
      // A click that was aimed at what stood here a moment ago must not allow this.
      if (places.get(form) !== place) form.querySelector("[data-allow]").animate(UNCLICKABLE, SETTLE_MS);
      places.set(form, place);
    }
  }

  async function answer(form, body) {
    const row = form.closest(".row");
    try {
      await send("POST", `/api/approvals/${form.dataset.question}`, body);
      toast(body.decision === "allow" ? "Allowed." : "Denied.");
    } catch (error) {
      toast(explain(error));
      return checkSignIn();
    }
    row?.querySelector("[data-stop]").focus({ preventScroll: true });
    refresh();
  }

  live.addEventListener("click", ({ target, detail }) => {
    // The second half of a double click may land on the next request.
    if (target.matches("[data-allow]") && detail < 2) answer(target.form, { decision: "allow" });
  });
  live.addEventListener("submit", (event) => {
    if (!event.target.matches(".approval")) return;
    event.preventDefault();
    answer(event.target, { decision: "deny", reason: event.target.elements.reason.value });
  });
  addEventListener("storage", checkSignIn);
  lookForRequests();
  return lookForRequests;
}

export async function checkSignIn() {
  try {
    document.documentElement.dataset.mayAct = (await fetchJson("/ui/sign-in")).mayAct;
  } catch (error) {
    console.warn(error);
  }
}
