"""How a report is worded. The page and the Markdown share it, so that the copy says what the page says."""

import posixpath
import re
from datetime import date, datetime, time, timedelta, tzinfo
from typing import get_args

from board.model.text import counted
from board.queries.results.report import Cost, FollowUp, Report, ReportGroup, ReportSession
from board.web.pages.formatting import compact, money

_FOLLOW_UP_WORDS: dict[FollowUp, str] = {
    "failed": "failed",
    "died": "died",
    "testsFailed": "tests failing",
    "waiting": "waiting for an answer",
    "question": "question left open",
    "testsStale": "tests stale",
    "uncommitted": "edits not committed in the session",
}
_TESTS_WORDS = {
    "passed": "tests passed",
    "failed": "tests failing",
    "stale": "tests stale",
    "unknown": "test result not known",
}
_INCOMPLETE_WORDS = {"numbersOnly": "only numbers shared", "stillCopying": "still being copied"}
_FOLLOW_UPS_NAMED = 10
_UNCOMMITTED_NAMED = 5
_FILES_NAMED = 4
_PLAIN_URL = re.compile(r"https?://[A-Za-z0-9.:-]+(?:/(?:-|\.?[A-Za-z0-9]++(?:(?:[.-]++|_)[A-Za-z0-9]++)*))*/[0-9]+")
_STATUS_WORDS = {"working": "in progress", "waiting": "waiting"}


def period_title(report: Report, zone: tzinfo | None) -> str:
    start, end = (datetime.fromtimestamp(ts, zone) for ts in (report["since"], report["until"]))
    if start.time() == end.time() == time():
        first, last = start.date(), end.date() - timedelta(days=1)
        return f"{_day(last)} {last.year}" if first == last else f"{_start(first, last)} to {_day(last)} {last.year}"
    if end.time() == time():
        last = end.date() - timedelta(days=1)
        return f"{_start(start, last)}, {start:%H:%M} to the end of {_day(last)} {last.year}"
    if start.date() == end.date():
        return f"{_day(end)} {end.year}, {start:%H:%M} to {end:%H:%M}"
    return f"{_start(start, end)}, {start:%H:%M} to {_day(end)} {end.year}, {end:%H:%M}"


def _day(day: date) -> str:
    return f"{day:%a} {day.day} {day:%b}"


def _start(first: date, last: date) -> str:
    return _day(first) if first.year == last.year else f"{_day(first)} {first.year}"


def listed_sessions(report: Report) -> list[ReportSession]:
    """Each session once, although it is in the group of each of its tags."""
    return list({entry["id"]: entry for group in report["groups"] for entry in group["sessions"]}.values())


def follow_ups(report: Report) -> tuple[list[ReportSession], list[ReportSession]]:
    """Those to name, and those only to count. The most urgent come first, and among equals the latest.

    An owner who commits by hand leaves every session's edits uncommitted, so many such sessions are only counted.
    """
    urgency = get_args(FollowUp)
    entries = [entry for entry in listed_sessions(report) if entry["followUp"]]
    entries.sort(key=lambda entry: (urgency.index(entry["followUp"][0]), -entry["last"]))
    uncommitted = sum(entry["followUp"] == ["uncommitted"] for entry in entries)
    named = min(_FOLLOW_UPS_NAMED, len(entries) - (uncommitted if uncommitted > _UNCOMMITTED_NAMED else 0))
    return entries[:named], entries[named:]


def reasons_counted(entries: list[ReportSession]) -> str:
    counts = {text: sum(reason in one["followUp"] for one in entries) for reason, text in _FOLLOW_UP_WORDS.items()}
    return "; ".join(f"{text}: {counted(count, 'session')}" for text, count in counts.items() if count).capitalize()


def totals(report: Report) -> list[str]:
    entries = listed_sessions(report)
    commits = sum(len(entry["commits"]) for entry in entries)
    pull_requests = {url for entry in entries for url in entry["pullRequests"]}
    counts = {"session": len(entries) + report["more"], "commit": commits, "pull request": len(pull_requests)}
    phrases = [counted(count, noun) for noun, count in counts.items() if count]
    return list(filter(None, (*phrases, cost_phrase(report), _waited(sum(entry["waited"] for entry in entries)))))


def group_name(group: ReportGroup) -> str:
    return group["key"] or f"No {group['kind']}"


def owner_to_name(entry: ReportSession, beside: str) -> str | None:
    """None also where the text that it would stand beside is a label that starts with the owner's name."""
    return None if beside.partition(" · ")[0] == entry["owner"] else entry["owner"]


def place(entry: ReportSession) -> str:
    """Whose a follow-up is, and where it belongs."""
    return " · ".join(filter(None, (owner_to_name(entry, entry["headline"]), entry["ticket"] or entry["project"])))


def facts(entry: ReportSession) -> list[str]:
    """An outcome that is not known is left unsaid."""
    tests = _TESTS_WORDS[entry["tests"]] if entry["tests"] else "no tests run" if entry["files"] else None
    files = counted(entry["files"], "file") if entry["files"] else None
    if "uncommitted" in entry["followUp"]:
        files = f"{files}, {'edited after its last commit' if entry['commits'] else 'no commit seen'}"
    ending = entry["outcome"] or _STATUS_WORDS.get(entry["status"])
    return list(
        filter(
            None,
            (
                "continued" if entry["continued"] else None,
                ending,
                tests,
                files,
                cost_phrase(entry),
                _waited(entry["waited"]),
                _INCOMPLETE_WORDS[entry["incomplete"]] if entry["incomplete"] else None,
            ),
        )
    )


def reasons(entry: ReportSession) -> str:
    return ", ".join(_FOLLOW_UP_WORDS[reason] for reason in entry["followUp"]).capitalize()


def exchange(entry: ReportSession) -> list[tuple[str, str]]:
    """What was asked and answered, each with its name, less what the headline already says."""
    lines = [*zip(("Asked", "Last asked"), entry["asked"], strict=False), ("Last answer", entry["answer"])]
    return [(name, text) for name, text in lines if text and text != entry["headline"]]


def file_names(entry: ReportSession) -> str:
    names = [posixpath.basename(path) or path for path in entry["paths"][:_FILES_NAMED]]
    return ", ".join(names) + (f" and {rest:,} more" if (rest := entry["files"] - len(names)) else "")


def is_plain_url(url: str) -> bool:
    """Whether a pull request's address can be a link as it is, in a page and in Markdown."""
    return _PLAIN_URL.fullmatch(url) is not None


def cost_phrase(spent: Cost) -> str:
    """Empty where no request was counted. Tokens with no price are named, and never shown as costing nothing."""
    cost, unpriced = spent["cost"], spent["unpriced"]
    dollars = "" if cost is None or (unpriced and not cost) else ("≈" if spent["approximate"] else "") + money(cost)
    tokens = f"{compact(unpriced)} unpriced tokens" if unpriced else ""
    return " plus ".join(filter(None, (dollars.replace("<", "under "), tokens)))


def minutes(seconds: float) -> str:
    whole = round(seconds / 60)
    return f"{seconds:.0f}s" if seconds < 59.5 else f"{whole}m" if whole < 60 else f"{whole // 60}h {whole % 60:02}m"


def _waited(seconds: float) -> str:
    return f"waited {minutes(seconds)}" if seconds >= 10 else ""
