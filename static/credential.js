// The owner's sign-in. Unlike a cookie, local storage belongs to one port, and is sent only when the page says so.

const ITEM = "board key";
const RETURN_ITEM = "board page after sign-in";
const RETURN_WITHIN_MS = 60 * 60 * 1000;

export const keep = (key) => localStorage.setItem(ITEM, key);
export const currentKey = () => localStorage.getItem(ITEM) ?? "";

/** Another tab may have signed in since this key was sent, and its new key must stay. */
export const forget = (key) => key === currentKey() && localStorage.removeItem(ITEM);

/** Makes the next sign-in, in any tab, lead to this page. */
export function returnHereAfterSignIn() {
  localStorage.setItem(RETURN_ITEM, JSON.stringify({ address: location.href, until: Date.now() + RETURN_WITHIN_MS }));
}

export function takePageAfterSignIn() {
  const { address, until } = JSON.parse(localStorage.getItem(RETURN_ITEM)) ?? {};
  localStorage.removeItem(RETURN_ITEM);
  return until > Date.now() ? address : "/";
}

/** For the `key` of a storage event, which is null when all the storage is cleared. */
export const isKeyItem = (item) => item === ITEM || item === null;
