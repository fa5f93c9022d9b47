// Every request that the page makes, except the stream.

import { currentKey, forget } from "./credential.js";
import { isTeam } from "./team.js";

const TIMEOUT_MS = 20_000;
const HOW_TO_SIGN_IN = isTeam ? "Reload the page to sign in again" : "To sign in, run `board open` in a terminal";
const PROXY_FAILURES = [502, 503, 504];

/** The board answered with an error. Any other exception means that the board did not answer. */
export class Refusal extends Error {}

export class SignedOut extends Refusal {}

async function request(path, options) {
  const key = currentKey();
  const headers = { ...options?.headers, ...(key && { authorization: `Bearer ${key}` }) };
  const reply = await fetch(path, { ...options, headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (reply.ok) return reply;
  if (key && reply.headers.get("www-authenticate")?.includes("invalid_token")) {
    // The sign-in has ended. Try again without it, since many routes need none.
    forget(key);
    return request(path, options);
  }
  if (reply.status === 401) throw new SignedOut(`this tab is signed out. ${HOW_TO_SIGN_IN}`);
  const { detail } = await reply.json().catch(() => ({}));
  if (!detail && PROXY_FAILURES.includes(reply.status)) throw new Error("the proxy cannot reach the board");
  throw new Refusal(detail ?? `the board answered with status ${reply.status}`);
}

/** Every change that the page makes goes through this function. */
export async function send(method, path, body) {
  const headers = { "content-type": "application/json" };
  return (await request(path, { method, headers, body: JSON.stringify(body) })).json();
}

export const fetchJson = async (path) => (await request(path)).json();

export async function fetchFragment(path) {
  const template = document.createElement("template");
  template.innerHTML = await (await request(path)).text();
  return template.content;
}

export function explain(error) {
  const text = error instanceof Refusal ? error.message : "the board does not answer";
  return `${text[0].toUpperCase()}${text.slice(1)}.`;
}
