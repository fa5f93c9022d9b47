// Stop turn and Close, on the page of a session that a program drives.

import { explain, send } from "./api.js";
import { checkSignIn } from "./approvals.js";
import { toast } from "./toast.js";

export function setUpDrivenControls(live, path, refresh) {
  const dialog = document.getElementById("close-driven");
  if (!dialog) return;

  async function act(verb, done) {
    try {
      await send("POST", `/ui${path}/${verb}`);
      toast(done);
    } catch (error) {
      toast(explain(error));
      checkSignIn();
    }
    refresh();
  }

  live.addEventListener("click", ({ target }) => {
    if (target.closest("#stop-turn")) act("stop", "Asked it to stop.");
    else if (target.closest("#open-close-driven")) dialog.showModal();
  });
  dialog.addEventListener("submit", ({ submitter }) => {
    if (submitter.value === "close") act("close", "Closed.");
  });
  checkSignIn();
}
