// A short message at the foot of the page.

const SHOWN_MS = 6000;

let timer;

export function toast(text, undo) {
  const element = document.getElementById("toast");
  element.replaceChildren(text);
  if (undo) {
    const button = element.appendChild(document.createElement("button"));
    button.textContent = "Undo";
    button.onclick = () => {
      element.replaceChildren();
      undo();
    };
  }
  clearTimeout(timer);
  timer = setTimeout(() => element.replaceChildren(), SHOWN_MS);
}
