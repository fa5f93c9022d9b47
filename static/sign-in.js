// Trades the one-time code in the link for a sign-in.

import { keep } from "./credential.js";
import { withCode } from "./toast.js";

async function signIn(code) {
  if (!code) throw new Error("run `board open` in a terminal to get a sign-in link");
  const reply = await fetch("/ui/sign-in", { method: "POST", body: JSON.stringify({ code }) });
  const { key, detail } = await reply.json();
  if (!reply.ok) throw new Error(detail);
  keep(key);
  location.replace("/");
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
