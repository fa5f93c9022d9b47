"""Shortens a prompt or an answer to one line of the writer's own words, by rule and with no model."""

import itertools
import re
from collections.abc import Iterable, Iterator

from board.model.text import plain

_MOST_CHARS_READ = 4000
_FENCE = re.compile(r"```[^`]*$|~~~")
_HEADING = re.compile(r"#{1,6} +")
_ITEM = re.compile(r"(?:[-*+•]|[0-9]{1,2}[.)]) +(?:\[[ x]\] +)?")
_NO_PROSE = re.compile(r"\||[-=*_─ ]{3,}$")
_LEADING_MARKS = re.compile(r"^[>❯⏺ ]+")
_ATTACHMENT = re.compile(r"\[(?:Image|Pasted text|image/|application/)[^\]]{0,80}\]")
_CODE_OR_MARKUP = re.compile(
    r"(`[^`]+`)|!?\[([^\[\]]{1,200})\]\([^()\s]*\)|(?<![\w*/])\*{1,2}([^\s*/.][^*]{0,200}?)(?<!\s)\*{1,2}(?![\w*/])"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.)(?<!\.\.) +(?=[^a-z])")
_PLAN = re.compile(r"\A\W*(?:please )?implement (?:the following|this) plan:\s+(?:#+ +(?:plan: +)?([^\n]+))?", re.I)
_BARE_COMMAND = re.compile(r"/[\w:-]+")
_WORD = re.compile(r"[^\W_]+(?:['’][a-z]+)?")

_STEERING_WORDS = frozenset(
    """a again agreed ahead all alright also and approved b both branch c can carry commit continue cool correct create
    did do does done draft exactly fine fix for go going good got great hello hey hi i implement is it it's its just
    keep let's lets lgtm like looks make me message nice no nope not now ok okay on one open option perfect please pls
    pr proceed push resume retry right run sounds stop sure thank thanks that that's the them then these this those try
    up us we works y yeah yep yes you""".split()
)
"""A prompt of only these words steers the work, and does not say what the work is."""
_CHEER = re.compile(
    r"(?:all )?(?:done|perfect|great|excellent|good(?: news)?|sure|ok(?:ay)?|got it|set|clean)[.!]+", re.I
)
_NEXT_STEP = re.compile(r"(?:now,? )?let me (?!know)", re.I)
_LEAD_IN = re.compile(
    r"(?:(?:now,? )?let me|(?:here(?:'s|’s| is| are)|to summari[sz]e|summary\b).*:$"
    r"|(?:(?:the )?changes(?: made)?|files (?:updated|changed)):$)",
    re.I,
)


def gist_of_prompt(text: str, limit: int) -> str:
    """Empty for a prompt that does not say what to do, such as `yes`, `commit this` or `/clear`."""
    text = _ATTACHMENT.sub("", plain(text[:_MOST_CHARS_READ])).strip()
    if plan := _PLAN.match(text):
        text = plan[1] or text[plan.end() :]
    words = _WORD.findall(text.lower().replace("’", "'"))
    if _BARE_COMMAND.fullmatch(text) or all(word in _STEERING_WORDS or word.isdigit() for word in words):
        return ""
    return _joined(_sentences(text, keeps_headings=True), limit) or shortened(text, limit)


def gist_of_answer(text: str, limit: int) -> str:
    """Leaves out cheers and lead-ins, such as `Perfect!` and `Here is a summary:`, unless the answer is a cheer.

    Empty for a remark that announces the next step, such as `Now let me commit:`, since that is no answer.
    """
    sentences = list(_sentences(plain(text[:_MOST_CHARS_READ]), keeps_headings=False))
    if sentences and (_NEXT_STEP.match(sentences[-1]) or all(one.startswith("I'll ") for one in sentences)):
        return ""
    sentences = [one for one in sentences if not _LEAD_IN.match(one)]
    return _joined([one for one in sentences if not _CHEER.fullmatch(one)], limit) or _joined(sentences, limit)


def shortened(text: str, limit: int) -> str:
    """One line of at most `limit` characters. It is cut between clauses or words where that is possible."""
    text = " ".join(plain(text).split())
    if len(text) <= limit:
        return text
    clause_end = max(text.rfind(mark, 2 * limit // 3, limit) for mark in (", ", "; ", ". ", " — ", " - ", " ("))
    end = clause_end if clause_end > 0 else text.rfind(" ", 0, limit)
    # A long run of ASCII is a URL or a path, of which a part is no use. Other runs are a script that has no spaces.
    kept = text[: end if end >= limit // 2 or (end > 0 and text[end:limit].isascii()) else limit - 1]
    if kept.count("`") % 2 and kept.rfind("`") > 0:
        kept = kept.rpartition("`")[0]
    return kept.rstrip(" ,;:.-–—(") + "…"


def _sentences(text: str, *, keeps_headings: bool) -> Iterator[str]:
    """The sentences of the prose. A line with no stop of its own gets a semicolon, and `…` stands for code."""
    is_code = False
    for raw_line in text.splitlines():
        line = _LEADING_MARKS.sub("", " ".join(raw_line.split()))
        if _FENCE.match(line):
            if not is_code:
                yield "…"
            is_code = not is_code
        elif line and not is_code and not _NO_PROSE.match(line):
            heading, item = _HEADING.match(line), _ITEM.match(line)
            if keeps_headings or not heading:
                line = _CODE_OR_MARKUP.sub(_words_of, line[mark.end() :] if (mark := heading or item) else line)
                yield from _SENTENCE_END.split(line if line.endswith(tuple(".!?:;,…。")) else f"{line};")


def _words_of(markup: re.Match[str]) -> str:
    return markup[1] or markup[2] or markup[3]


def _joined(sentences: Iterable[str], limit: int) -> str:
    """Whole sentences as far as they fit. One is cut only where the line would otherwise say too little."""
    line = ""
    for sentence in itertools.dropwhile(lambda one: one == "…", sentences):
        if sentence == "…":
            line = line[:-1] + "…" if line.endswith((":", ";")) else line
        elif len(line) + len(sentence) < limit:
            line = f"{line} {sentence}".lstrip()
        elif len(line) < limit // 3 or line.endswith((":", ",")):
            return shortened(f"{line} {sentence}".rstrip(";"), limit)
        else:
            break
    return line.rstrip(";:,")
