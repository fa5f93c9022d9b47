// Allow and Deny, and whether this browser is signed in to use them.

import { explain, fetchJson, send } from "./api.js";
import { toast } from "./toast.js";

const SETTLE_MS = 700;
const UNCLICKABLE = { pointerEvents: ["none", "none"] };

/** Returns a wrapper for redraws. Any redraw that can move an Allow button must go through it. */
export function setUpApprovals(live, refresh) {
  // Relative to the viewport: if the page shrinks while scrolled to its end, everything above moves on screen.
  const allowPositions = () =>
    new Map(Array.from(live.querySelectorAll("[data-allow]"), (allow) => [allow, allow.getBoundingClientRect().top]));

  function guardMovedButtons(before) {
    const positions = allowPositions();
    // A restart ends both the sign-in's right to act and every open request, so checking at each new request is enough.
    if (Array.from(positions.keys()).some((allow) => !before.has(allow))) checkSignIn();
    for (const [allow, position] of positions) {
      // A click that was aimed at whatever was here a moment ago must not allow this request.
      if (!before.has(allow) || Math.abs(before.get(allow) - position) >= 1) allow.animate(UNCLICKABLE, SETTLE_MS);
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
  guardMovedButtons(new Map());
  return (draw) => {
    const before = allowPositions();
    draw();
    guardMovedButtons(before);
  };
}

export async function checkSignIn() {
  try {
    document.documentElement.dataset.mayAct = (await fetchJson("/ui/sign-in")).mayAct;
  } catch (error) {
    console.warn(error);
  }
}
