// On the page that a signed-out browser gets: goes on to the page that was asked for, once the browser is signed in.

import { isKeyItem, returnHereAfterSignIn } from "./credential.js";

returnHereAfterSignIn();
addEventListener("storage", ({ key, newValue }) => isKeyItem(key) && newValue && location.reload());
