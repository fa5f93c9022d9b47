"""The HTML pages. Routes under `/ui/` serve the pages' own scripts, and may change in any release."""
