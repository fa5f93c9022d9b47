// An error page follows no stream, so its keys only lead to the other pages.

import { goToRequest } from "./approvals.js";
import { watchKeys } from "./keys.js";
import { isTeam } from "./team.js";

watchKeys(isTeam ? {} : { r: goToRequest });
