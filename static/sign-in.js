// Trades the one-time code in the link for a sign-in.

import { currentKey, keep, takePageAfterSignIn } from "./credential.js";
import { withCode } from "./toast.js";

async function signIn(code) {
  if (!code) throw new Error("run `board open` in a terminal to get a sign-in link, or `board open --qr` for a phone");
  const body = JSON.stringify({ code, oldKey: currentKey() });
  const { key, detail } = await fetch("/ui/sign-in", { method: "POST", body })
    .then((reply) => reply.json())
    .catch(() => ({ detail: "the board does not answer" }));
  if (!key) throw new Error(detail);
  keep(key);
  location.replace(takePageAfterSignIn());
}

function start() {
  const code = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  signIn(code).catch((error) => {
    document.querySelector("[role=status]").replaceChildren(withCode(`You are not signed in: ${error.message}.`));
  });
}

addEventListener("hashchange", start);
start();
