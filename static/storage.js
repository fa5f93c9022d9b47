// Keeps the banners about a full disk and lost events current.

import { fetchFragment } from "./api.js";

let shown = null;

/** Fetches the banners again if the stream's texts have changed. `redraw` guards the page, which shifts. */
export async function showStorageProblems(problems, redraw) {
  const texts = JSON.stringify(problems);
  if (texts === shown) return;
  shown = texts;
  const element = document.getElementById("storage");
  if (!problems.length && !element.children.length) return;
  try {
    const fresh = (await fetchFragment("/ui/storage")).firstElementChild;
    if (texts === shown) redraw(() => element.replaceChildren(...fresh.children));
  } catch {
    shown = null; // the next update tries again
  }
}
