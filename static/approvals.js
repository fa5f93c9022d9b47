// Allow and Deny, and whether this browser is signed in to use them.

import { explain, fetchJson, send } from "./api.js";
import { toast } from "./toast.js";

const SETTLE_MS = 700;
const UNCLICKABLE = { pointerEvents: ["none", "none"] };

/** Returns the function through which to draw anything that can move a request. */
export function offerAnswers(live, refresh) {
  // In the window, not the page: a page that shrinks under a reader at its foot slides all that is above.
  const placesOfAllow = () =>
    new Map(Array.from(live.querySelectorAll("[data-allow]"), (allow) => [allow, allow.getBoundingClientRect().top]));

  function lookForRequests(before) {
    const places = placesOfAllow();
    // A restart ends the right to act, and also every request. So it is enough to ask at each new one.
    if (Array.from(places.keys()).some((allow) => !before.has(allow))) checkSignIn();
    for (const [allow, place] of places) {
      // A click that was aimed at what stood here a moment ago must not allow this.
      if (!before.has(allow) || Math.abs(before.get(allow) - place) >= 1) allow.animate(UNCLICKABLE, SETTLE_MS);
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
  lookForRequests(new Map());
  return (draw) => {
    const before = placesOfAllow();
    draw();
    lookForRequests(before);
  };
}

export async function checkSignIn() {
  try {
    document.documentElement.dataset.mayAct = (await fetchJson("/ui/sign-in")).mayAct;
  } catch (error) {
    console.warn(error);
  }
}
