// An error page follows no stream, so its keys only lead to the other pages.

import { goToRequest } from "./approvals.js";
import { watchKeys } from "./keys.js";

watchKeys({ r: goToRequest });
