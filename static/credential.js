// The owner's sign-in. Unlike a cookie, local storage belongs to one port, and is sent only when the page says so.

const ITEM = "board key";

export const keep = (key) => localStorage.setItem(ITEM, key);
export const forget = () => localStorage.removeItem(ITEM);

export function authorization() {
  const key = localStorage.getItem(ITEM);
  return key ? { authorization: `Bearer ${key}` } : {};
}
