// On a team's board the reader only watches: each wait is its owner's, and no session can be acted on.

export const isTeam = "team" in document.documentElement.dataset;
