"""Decides which commits and pull requests a call made.

A line of output counts only if a step of the same command can have printed it as news. A line that was merely listed,
read or echoed does not.
"""

import re
from collections.abc import Iterator
from zlib import crc32

from board.model.commands import git_steps
from board.model.commands.effects import ending_of, folder_of
from board.model.commands.git_lines import COMMIT_LINE, PULL_REQUEST_LINE, PULL_REQUEST_URL, is_web_address
from board.model.commands.git_steps import Attempt
from board.model.commands.results import WAS_CUT, Ending
from board.model.commands.scripts import script_of
from board.model.commands.steps import Step, joined
from board.model.commits import COMMIT_KINDS, GitResult, is_same_hash
from board.model.event import Event
from board.model.regexes import regex
from board.model.suites import Moment
from board.model.text import one_line, without_terminal_codes

_UNKNOWN = GitResult("unknown")
_MOST_LINES = 200
_MOST_USED = 4
_UNREAD_KINDS = ("git", "command", "tool", "session", "other")
_STATED = frozenset({"commit", "pullRequest", "linkedPullRequests"})
_MENTION = regex(r"git|gh|glab|commit|\b(?:jj|hg|sl|svn|gt|but|cz)\b")
_HALF_LINE = regex(r"^.*+(?=\n\[… [^\n]{1,20} cut …\])", re.MULTILINE)
_COMMIT_DETAILS = regex(r"\n (?:\d++ files? changed|Date: |Author: |Committer: )")
_REFUSED = regex(r"\n(?:nothing (?:added )?to commit|no changes added to commit|Aborting commit)")
_GIT_ERROR = regex(r"\n(?:fatal|error): ")
_MERGED = "\nMerge made by "
_LISTED_COMMIT = regex(r"\n([0-9a-f]{7,64})(?: \(HEAD[^)\n]*+\))?(?: (.++))?$", re.MULTILINE)
_EXISTING = regex(r"already exists:?\s++(\S{1,600}+)")
_LAST_LINE_ONLY = regex(r"tail (?:-n ?|-)1$|e?grep |rg ")

Found = list[tuple[int, GitResult]]
"""Results, each with the position of its step."""


def git_results(event: Event, seq: int) -> list[tuple[Moment, GitResult]]:
    """Folders are absolute, or relative to the session's folder."""
    if "cmd" not in event and event["kind"] not in _UNREAD_KINDS and _STATED.isdisjoint(event.get("facts", ())):
        return []
    facts, ts = event.get("facts", {}), event["ts"]
    found = _of_call(event) if event["kind"] != "wait" else []
    if not found and "linkedPullRequests" not in facts:
        return []
    if facts.get("copied"):
        # The original session made these. The edits that were copied with a commit must not pass for uncommitted.
        is_pull = ("pull request", "existing")
        found = [(at, GitResult("existing", one.ref) if one.kind in is_pull else _UNKNOWN) for at, one in found]
    call, folder = crc32(event.get("id", "").encode()), folder_of(event)
    results = [
        (Moment(ts, seq, at), one if one is _UNKNOWN else one._replace(folder=joined(folder, one.folder), call=call))
        for at, one in found
    ]
    links = (link for link in facts.get("linkedPullRequests", ()) if is_web_address(link["url"]))
    return results + [(Moment(link["ts"], seq), GitResult("link", link["url"])) for link in links]


def _of_call(event: Event) -> Found:
    command, output, facts = _command_of(event), event.get("detail", ""), event.get("facts", {})
    if command is None:
        may_commit = event["kind"] in _UNREAD_KINDS and "commit" in event["summary"].lower()
        return _with_stated(event, [], []) or ([(0, _UNKNOWN)] if may_commit else [])
    is_stated = "commit" in facts or "pullRequest" in facts
    if not (is_stated or _MENTION.search(command) or COMMIT_LINE.search(f"\n{output}")):
        return []
    steps = script_of(command).steps
    attempts = git_steps.commit_attempts(steps)
    if (ending := ending_of(event)) is None:
        is_running = facts.get("pending") and "ok" not in event and "outcome" not in facts
        return [(attempt.at, _UNKNOWN) for attempt in attempts if is_running]
    reader = _OutputReader(command, steps, output, ending)
    found = [*reader.commits(attempts), *reader.pull_requests(), *reader.used_pull_requests()]
    found += [(at, _UNKNOWN) for at, step in enumerate(steps) if git_steps.may_move_edits(step)][-1:]
    if not attempts and not any(map(git_steps.opens_pull_request, steps)) and git_steps.only_reads(steps):
        return found  # an agent's own note rests on a pattern, which `grep "git commit" old.log` also matches
    if reader.lines and not attempts:
        found.append((len(steps), _UNKNOWN))  # a script may have committed
    return _with_stated(event, [one for one in attempts if one.subcommand != "merge"], found, reader)


def _command_of(event: Event) -> str | None:
    """A sender may give the command only as the summary. Prose can look like one, so the output must bear it out."""
    if "cmd" in event or event["kind"] not in _UNREAD_KINDS or not event["summary"].startswith(("git ", "gh ")):
        return event.get("cmd")
    output = "\n" + event.get("detail", "")
    return event["summary"] if COMMIT_LINE.search(output) or PULL_REQUEST_LINE.search(output) else None


def _with_stated(event: Event, attempts: list[Attempt], found: Found, reader: "_OutputReader | None" = None) -> Found:
    """Adds what the agent itself says that the call made."""
    facts = event.get("facts", {})
    commit, url = facts.get("commit"), facts.get("pullRequest", "")
    hashed = [(at, result) for at, result in found if result.kind in COMMIT_KINDS and result.ref]
    # The agent takes the first line that looks like a commit, so the board's reading of the output goes first.
    if commit and not any(is_same_hash(result.ref, commit["sha"]) for _, result in hashed):
        lines = [line for line in (reader.lines if reader else ()) if is_same_hash(line["sha"], commit["sha"])]
        is_old = lines and reader and (hashed or reader.shows_refusal)
        if not is_old and commit["sha"] + "]" not in event.get("cmd", ""):
            attempt = attempts[0] if attempts else Attempt(0, "commit", "", "", "", True, False)
            result = _commit(attempt, lines[0] if lines else None)._replace(ref=commit["sha"])
            found = [(at, other) for at, other in found if at != attempt.at or other.ref]
            found.append((attempt.at, result._replace(kind="amend") if commit.get("amends") else result))
    is_new = is_web_address(url) and not (reader and url in reader.existing)
    if is_new and all((one.kind, one.ref) != ("pull request", url) for _, one in found):
        found.append((0, GitResult("pull request", url)))
    return found


def _commit(attempt: Attempt, line: re.Match[str] | None = None) -> GitResult:
    ref, subject, branch = "", attempt.subject, ""
    if line:
        ref, subject, branch = line["sha"], line["subject"].strip(), line["branch"].partition(" (")[0]
    return GitResult(attempt.kind, ref, one_line(subject), branch, attempt.folder, not attempt.has_message)


class _OutputReader:
    """Shares out the lines of one command's output among the steps that can have printed them."""

    def __init__(self, command: str, steps: list[Step], output: str, ending: Ending) -> None:
        self._command, self._steps, self._ending = command, steps, ending
        text = "\n" + without_terminal_codes(output).replace("\r\n", "\n").replace("\r", "\n")
        self._text = _HALF_LINE.sub("", text) if " cut …]" in text else text
        self._has_other_printers = any(map(git_steps.may_print_anything, steps))
        lines = list(COMMIT_LINE.finditer(self._text))[-_MOST_LINES:]
        self.lines = [line for line in lines if line["sha"] + "]" not in command]
        self.existing = set(_EXISTING.findall(self._text))
        """The pull requests that gh refused to open again."""
        self.shows_refusal = bool(_REFUSED.search(self._text))

    def commits(self, attempts: list[Attempt]) -> Iterator[tuple[int, GitResult]]:
        attempts = [one for one in attempts if one.subcommand != "commit" or not self._has_failed(one.at)]
        printing = [one for one in attempts if not one.is_quiet and (one.subcommand, one.kind) != ("merge", "derived")]
        shares = self._shared_out(printing)
        merges = self._text.count(_MERGED)
        for attempt in attempts:
            if lines := shares.get(attempt.at):
                yield from ((attempt.at, _commit(attempt, line)) for line in lines)
            elif attempt.kind != "derived":
                yield from ((attempt.at, result) for result in self._without_line(attempt, attempts))
            elif attempt.subcommand == "merge" and merges and not self._has_failed(attempt.at):
                merges -= 1
                yield attempt.at, _commit(attempt)

    def pull_requests(self) -> Iterator[tuple[int, GitResult]]:
        steps = self._steps
        openers = [at for at, step in enumerate(steps) if git_steps.opens_pull_request(step)]
        openers = [at for at in openers if not self._has_failed(at) and not self._may_hide_refusal(steps[at])]
        if not openers:
            return
        lines = [line for line in PULL_REQUEST_LINE.finditer(self._text) if line["url"] not in self.existing]
        lines = [line for line in lines if not line["label"]] or lines
        urls = list(dict.fromkeys(line["url"] for line in lines[-_MOST_LINES:]))
        urls = [url for url in urls if not re.search(re.escape(url) + r"(?!\d)", self._command)]
        if self._has_other_printers and not (len(urls) == len(openers) and all(map(self._owns_url, openers))):
            return
        if not any(steps[at].is_repeated for at in openers):
            urls = urls[-len(openers) :]
        for number, url in enumerate(urls):
            yield openers[min(number, len(openers) - 1)], GitResult("pull request", url)

    def used_pull_requests(self) -> Iterator[tuple[int, GitResult]]:
        """An agent also links these to its session, although the session did not open them."""
        named = [name for step in self._steps if (name := git_steps.used_pull_request(step)) is not None]
        refs = [*sorted(self.existing), *(f"/{name}" for name in named if name.isdecimal())]
        refs += PULL_REQUEST_URL.findall(" ".join([*named, self._text])) if named else []
        return ((0, GitResult("existing", ref)) for ref in list(dict.fromkeys(refs))[:_MOST_USED])

    def _shared_out(self, attempts: list[Attempt]) -> dict[int, list[re.Match[str]]]:
        """A line goes to the step that gave its subject. Other lines count only where nothing else explains them."""
        shares: dict[int, list[re.Match[str]]] = {}
        rest = list(self.lines)
        for attempt in attempts:
            own = [line for line in rest if attempt.subject and " ".join(line["subject"].split()) == attempt.subject]
            is_repeated = self._steps[attempt.at].is_repeated
            # An amendment repeats the subject, so several steps may each own one of these lines.
            is_clear = len(own) == 1 or not self._has_other_printers
            if own and is_clear and not (self._has_other_printers and self._seems_refused(attempt)):
                shares[attempt.at] = own if is_repeated else own[:1]
                rest = [line for line in rest if line not in shares[attempt.at]]
        waiting = [one for one in attempts if one.at not in shares]
        has_succeeded = all(self._has_succeeded(one.at) for one in waiting)
        if not waiting or (self._has_other_printers and not (has_succeeded and len(rest) == len(waiting))):
            return shares
        detailed = [line for line in rest if _COMMIT_DETAILS.match(self._text, line.end())]
        if (len(rest) > len(waiting) and detailed) or (not has_succeeded and any(one.subject for one in waiting)):
            rest = detailed  # a hook's own output may look like git's line, but has no count of files after it
        if not any(one.subcommand != "commit" or self._steps[one.at].is_repeated for one in waiting):
            rest = rest[-len(waiting) :]
        for number, line in enumerate(rest):
            shares.setdefault(waiting[min(number, len(waiting) - 1)].at, []).append(line)
        return shares

    def _without_line(self, attempt: Attempt, attempts: list[Attempt]) -> Iterator[GitResult]:
        step, has_succeeded = self._steps[attempt.at], self._has_succeeded(attempt.at)
        text = self._text
        is_hidden = bool(attempt.is_quiet or step.outputs or step.readers or not text.strip() or WAS_CUT.search(text))
        may_have_run_unseen = is_hidden or step.is_background or not self._ending.is_finished
        listed = self._listed_hash(attempt) if is_hidden and attempt is attempts[-1] else ""
        if listed or (has_succeeded and is_hidden):
            yield _commit(attempt)._replace(ref=listed)
        elif has_succeeded or self.lines or may_have_run_unseen:
            yield _UNKNOWN

    def _listed_hash(self, attempt: Attempt) -> str:
        """The hash that the next step shows, as in `git commit -qm Fix && git log --oneline -1`."""
        steps = self._steps[attempt.at + 1 :]
        calls = [(step, git_steps.git_call(step)) for step in self._steps]
        listers = [(step, call) for step, call in calls if call.subcommand in ("log", "show", "rev-parse")]
        first = _LISTED_COMMIT.search(self._text)
        if not first or len(listers) != 1 or listers[0][0] not in steps or listers[0][1].folder != attempt.folder:
            return ""
        call, has_succeeded = listers[0][1], self._has_succeeded(attempt.at)
        if call.subcommand == "rev-parse":
            is_head = call.arguments[-1:] == ("HEAD",) and not first[2] and not self._has_other_printers
            is_next = listers[0][0] is steps[0]
            return first[1] if has_succeeded and is_head and is_next else ""
        # A new subject at the top of the log shows that the commit was made, unless git's refusal could be hidden.
        is_shown = attempt.kind == "commit" and not self._steps[attempt.at].outputs and not self.shows_refusal
        is_shown = is_shown and not _GIT_ERROR.search(self._text)
        return first[1] if attempt.subject and first[2] == attempt.subject and (has_succeeded or is_shown) else ""

    def _seems_refused(self, attempt: Attempt) -> bool:
        has_details = any(_COMMIT_DETAILS.match(self._text, line.end()) for line in self.lines)
        return not self._has_succeeded(attempt.at) and not has_details and self.shows_refusal

    def _owns_url(self, at: int) -> bool:
        """Whether the one URL in the output is this step's, although other steps could have printed one."""
        step, later = self._steps[at], self._steps[at + 1 :]
        printers = [one for one in self._steps if git_steps.may_print_anything(one)]
        is_needed = not step.readers and all(one.needs_previous for one in later)
        # With its output in plain view, gh would have shown a refusal before another step showed the pull request.
        is_in_view = not (step.outputs or step.readers or "create failed" in self._text)
        is_in_view = is_in_view and all(git_steps.used_pull_request(one) is not None for one in printers)
        return self._has_succeeded(at) or ((is_needed or is_in_view) and all(one in later for one in printers))

    def _may_hide_refusal(self, step: Step) -> bool:
        """When a pull request already exists, gh prints its URL too, on the line after the refusal."""
        return "2>&1" in self._command and any(_LAST_LINE_ONLY.match(" ".join(words)) for words in step.readers)

    def _has_succeeded(self, at: int) -> bool:
        return bool(self._ending.ok and self._ending.is_finished and self._steps[at].shares_success)

    def _has_failed(self, at: int) -> bool:
        """If the last step of a command had succeeded, the command would have too."""
        step = self._steps[at]
        is_last = at == len(self._steps) - 1 and not step.is_repeated
        return self._ending.ok is False and self._ending.is_finished and (is_last or step.owns_failure)
