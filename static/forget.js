// Forgetting a session from its page.

import { explain, send } from "./api.js";
import { checkSignIn } from "./approvals.js";
import { toastOnNextPage, withCode } from "./toast.js";

const byId = (id) => document.getElementById(id);

export function setUpForgetting(live) {
  const dialog = byId("forget");
  let isAsking = false;

  live.addEventListener("click", async ({ target }) => {
    if (!target.closest("#open-forget")) return;
    byId("forget-error").textContent = "";
    await checkSignIn();
    if (!dialog.open) dialog.showModal();
  });
  dialog.addEventListener("submit", async (event) => {
    if (event.submitter?.value !== "forget") return;
    event.preventDefault();
    if (isAsking) return;
    isAsking = true;
    try {
      await send("DELETE", `/api/sessions/${encodeURIComponent(live.dataset.session)}`);
      toastOnNextPage(`Forgot “${live.dataset.title}”.`);
      location.replace(live.querySelector(".parent a")?.href ?? "/");
    } catch (error) {
      isAsking = false;
      byId("forget-error").replaceChildren(withCode(explain(error)));
      checkSignIn();
    }
  });
}
