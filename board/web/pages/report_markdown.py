"""A report as Markdown, to be pasted into a chat or a pull request.

An agent's text only ever stands within a line, after words of the board's own. A word of it that could be markup, a
link or a mention is put in a code span. Backslashes would show in most chats, and would not stop a mention.
"""

import itertools
import re
from collections.abc import Iterator
from datetime import tzinfo

from board.model.gist import shortened
from board.model.text import counted
from board.queries.results.report import Report, ReportGroup, ReportSession
from board.web.pages import report_words as words

_MAX_COMMITS = 5
_MAX_SESSIONS_IN_FULL = 12
"""A longer report gives only a session's commits, or else its last answer, so that it can be read at one sitting."""
_NAME_CHARS = 80
_LINE_CHARS = 200

_WORD = re.compile(r"(?:`[^`]+`|\S)+")
_CODE_SPAN = re.compile(r"([(\"']?)`([^`]+)`([.,;:!?)\"'…]*|'s)")
_PUNCTUATED = re.compile(r"([(\"']?)(.+?)([.,;:!?\"'…]*)")
_COULD_BE_MARKUP = re.compile(
    r"""
      [`*\\] | (?<![^\W_])_ | _(?![^\W_])  # code, emphasis and escapes. An underscore within a word is none
    | [^(]~ | \(~(?![0-9])  # a tilde that could end a strike-through
    | <. | &\#?\w+; | ^\#+$ | \$(?![0-9])  # HTML, entities, the end of a heading, and mathematics
    | \][(\[:] | \[\^ | :// | www\. | (?:mailto|xmpp): | @  # links, footnotes and mentions
    """,
    re.VERBOSE | re.IGNORECASE,
)


def report_markdown(report: Report, zone: tzinfo | None, *, is_complete: bool) -> str:
    blocks = [f"# Report for {words.period_title(report, zone)}"]
    if not is_complete:
        blocks.append("The board is still reading history, so this is not yet everything.")
    if not report["groups"]:
        return "\n\n".join([*blocks, "No work was recorded in this period."]) + "\n"
    blocks.append(" · ".join(words.totals(report)))
    named, rest = words.follow_ups(report)
    lines = [_follow_up(entry) for entry in named]
    if rest:
        lines.append(f"- {'Also, ' + words.reasons_counted(rest).lower() if named else words.reasons_counted(rest)}")
    if lines:
        blocks += ["## Needs follow-up", "\n".join(lines)]
    for group in report["groups"]:
        blocks += _group(group, is_brief=report["sessions"] > _MAX_SESSIONS_IN_FULL)
    return "\n\n".join(blocks) + "\n"


def _follow_up(entry: ReportSession) -> str:
    place = words.place(entry)
    line = f"- **{words.reasons(entry)}:** {inline(entry['headline'], _NAME_CHARS)}"
    line += f" ({inline(place, _NAME_CHARS)})" if place else ""
    has_verb = (entry["question"] or "").startswith(("asks ", "wants "))  # as the summary of a wait usually has
    quoted = {"Error:": entry["error"], "The agent" if has_verb else "Asks:": entry["question"]}
    return line + "".join(f"\n  - {name} {inline(text)}" for name, text in quoted.items() if text)


def _group(group: ReportGroup, *, is_brief: bool) -> list[str]:
    heading = " · ".join(filter(None, (inline(words.group_name(group), _NAME_CHARS), words.cost_phrase(group))))
    lines = [line for entry in group["sessions"] for line in _session(entry, is_brief)]
    if group["more"]:
        lines.append(f"- Not listed: {counted(group['more'], 'earlier session')}")
    return [f"## {heading}", "\n".join(lines)]


def _session(entry: ReportSession, is_brief: bool) -> Iterator[str]:
    owner = inline(words.owner_to_name(entry, entry["headline"]) or "")
    yield " · ".join(filter(None, [f"- **{inline(entry['headline']) or 'Untitled'}**", owner, *words.facts(entry)]))
    commits, pull_requests = entry["commits"], entry["pullRequests"]
    for name, text in words.exchange(entry):
        if not is_brief or (text == entry["answer"] and not commits):
            yield f"  - {name}: {inline(text)}"
    for commit in commits[:_MAX_COMMITS]:
        subject = f": {inline(commit['subject'])}" if commit["subject"] else ""
        yield f"  - Commit {inline((commit['sha'] or '')[:7]) or '(hash not shown)'}{subject}"
    if len(commits) > _MAX_COMMITS:
        yield f"  - And {counted(len(commits) - _MAX_COMMITS, 'more commit')}"
    for url in pull_requests[:_MAX_COMMITS]:
        yield f"  - Pull request {url if words.is_plain_url(url) else inline(url)}"
    if len(pull_requests) > _MAX_COMMITS:
        yield f"  - And {counted(len(pull_requests) - _MAX_COMMITS, 'more pull request')}"


def inline(text: str, limit: int = _LINE_CHARS) -> str:
    """The text as one line that holds no markup but code spans."""
    pieces = []
    for is_risky, run in itertools.groupby(_WORD.findall(shortened(text, limit)), _is_risky):
        piece = " ".join(run)
        pieces.append(_as_code(piece) if is_risky else piece)
    return " ".join(pieces)


def _is_risky(word: str) -> bool:
    return not _CODE_SPAN.fullmatch(word) and _COULD_BE_MARKUP.search(word) is not None


def _as_code(text: str) -> str:
    parts = _PUNCTUATED.fullmatch(text.replace("`", "").strip())
    return f"{parts[1]}`{parts[2]}`{parts[3]}" if parts else "'"
