"""The lines with which git and gh announce a new commit or pull request. A line's pattern starts at a line break."""

import re
from collections.abc import Callable

from board.model.regexes import regex

_URL = r"https?://[\w.:-]{1,200}+/[\w./-]{1,300}/(?:pull|merge_requests)/\d{1,9}+"
_LABEL = r"(?:Output: |Stdout: )?"  # some agents put this before a command's first line

COMMIT_LINE = regex(
    rf"\n{_LABEL}\[(?P<branch>[^\[\]\n]{{1,300}}) (?P<sha>[0-9a-f]{{7,64}})\](?P<subject>(?: .*+)?)$", re.MULTILINE
)
PULL_REQUEST_LINE = regex(
    rf"\n{_LABEL}(?!remote:)(?P<label>.{{0,80}} )?(?P<url>{_URL})[ \t\r]*+$",
    re.MULTILINE | re.ASCII,
)
PULL_REQUEST_URL = regex(_URL, re.ASCII)

_WEB_ADDRESS = regex(r"https?://[\w.:-]{1,200}+/[\w./%~+-]{1,400}+", re.ASCII)
_MOST_LINES_KEPT = 20
_LONGEST_LINE_KEPT = 400


def is_web_address(url: str) -> bool:
    """Whether the URL is http or https, and holds nothing that could end a link in a page or in Markdown."""
    return bool(_WEB_ADDRESS.fullmatch(url))


def announcements(text: str, mask: Callable[[str], str] = str) -> list[str]:
    """The lines to keep from the part of a long output that is cut. Each is masked before it is shortened."""
    lines = list(COMMIT_LINE.finditer(text))
    if "/pull/" in text or "/merge_requests/" in text:
        lines += [line for line in PULL_REQUEST_LINE.finditer(text) if not line["label"]]
    # A URL after gh's refusal would pass for a new pull request once the refusal is cut.
    lines = [line for line in lines if "already exists" not in text[max(0, line.start() - 20) : line.start()]]
    return [
        mask(line[0][1:])[: _LONGEST_LINE_KEPT - 1] for line in sorted(lines, key=re.Match.start)[-_MOST_LINES_KEPT:]
    ]
