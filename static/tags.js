// The dialog that edits a session's tags.

import { explain, send } from "./api.js";
import { withCode } from "./toast.js";

const byId = (id) => document.getElementById(id);

/** Only the difference is sent, so a tag that a command added while the dialog was open stays. */
export function setUpTags(live, refresh) {
  const [dialog, field, problem] = ["edit-tags", "new-tags", "edit-tags-error"].map(byId);
  let before;

  live.addEventListener("click", ({ target }) => {
    const button = target.closest("#open-tags");
    if (!button) return;
    before = JSON.parse(button.dataset.tags);
    field.value = before.map((tag) => `${tag}, `).join("");
    problem.textContent = "";
    dialog.showModal();
    field.setSelectionRange(field.value.length, field.value.length);
  });

  byId("edit-tags-cancel").onclick = () => dialog.close();
  dialog.addEventListener("submit", async (event) => {
    event.preventDefault();
    const typed = field.value.split(",").map((tag) => tag.trim());
    const change = {
      addTags: typed.filter((tag) => !before.includes(tag)),
      removeTags: before.filter((tag) => !typed.includes(tag)),
    };
    try {
      await send("PATCH", `/api/sessions/${encodeURIComponent(live.dataset.session)}`, change);
      dialog.close();
      refresh();
    } catch (error) {
      problem.replaceChildren(withCode(explain(error)));
    }
  });
}
