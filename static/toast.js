// A short message at the foot of the page.

const SHOWN_MS = 6000;
const SHOWN_WITH_UNDO_MS = 12_000;
const NEXT_PAGE_ITEM = "board toast";

let timer;

/** One of the board's messages as nodes, with what it puts between backticks as code. None of it is read as HTML. */
export function withCode(text) {
  const code = (textContent) => Object.assign(document.createElement("code"), { textContent });
  const span = document.createElement("span");
  span.append(...text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? code(part) : part)));
  return span;
}

export function toast(text, undo) {
  const element = document.getElementById("toast");
  element.replaceChildren(withCode(text));
  if (undo) {
    const button = element.appendChild(document.createElement("button"));
    button.textContent = "Undo";
    button.dataset.key = "z";
    button.onclick = () => {
      element.replaceChildren();
      undo();
    };
  }
  clearTimeout(timer);
  timer = setTimeout(() => element.replaceChildren(), undo ? SHOWN_WITH_UNDO_MS : SHOWN_MS);
}

/** For an action that ends by leaving the page. */
export const toastOnNextPage = (text) => sessionStorage.setItem(NEXT_PAGE_ITEM, text);

export function showToastFromLastPage() {
  const text = sessionStorage.getItem(NEXT_PAGE_ITEM);
  sessionStorage.removeItem(NEXT_PAGE_ITEM);
  if (text) toast(text);
}
