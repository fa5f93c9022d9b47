"""Finds the question with which a message ends. A question that the text goes on from is not left to the reader."""

import re
from itertools import pairwise

from board.model.regexes import regex
from board.model.text import SUMMARY_CHARS, without_terminal_codes

_ENDING_CHARS = 3000
_MOST_OPTIONS = 8
_MOST_OPTION_LINES = 24
_LONGEST_REMARK = 300

_MARKS = "?？؟"
_FENCE = regex(r"[ \t]*+(`{3,}+|~{3,}+)(.*)")
_ITEM = regex(r"(?:[-*+•] |\**+(?:\(?(?:\d{1,2}|[A-Za-z])[.)]\**+ |\d{1,2}[、．]|Option \w{1,2}\b))")
_CHOICE = regex(r"(?:[-*+•] )?\**+(?:\(?[Aa][.)]|Option )")
_OPENS_CHOICE = regex(r"\b(?:me to|I|we|prefer|rather|like|want)\**+:\**+$")
_BULLET = regex(r"(?:[-*+•]|\d{1,2}[.)]) ++")
_RULE = regex(r"[-*_─=]{3,}+")
_NOT_PROSE = regex(r"#{1,6} |[>|]|```")
_LINK = regex(r"\[([^\[\]\n]{1,300}+)\]\([^()\s]{1,1000}+\)")
# Code, a URL or a quotation. A question mark inside one of these asks the reader nothing.
_QUOTED = regex(
    r"""``.{1,300}?``|`[^`]*+`|\bhttps?://\S*[^\s.]|"[^"]*+"|“[^“”]*+”|「[^「」]*+」|«[^«»]*+»|(?<!\w)['‘][^'‘’]*+['’](?!\w)"""
)
_SENTENCE_END = regex(r"""(?:(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\betc)[.!?؟][)*_]*+(?:\s++|$)|[。！？][)）*_]*+\s*+)""")
_ASKS = regex(rf"(?:[\w)）\]*_%/>'’… ][{_MARKS}])[{_MARKS}!！]*+[)）*_~\s]*+$")
_TO_THE_READER = regex(
    r"\b(?:you|your|should|shall|(?:can|may|do) (?:I|we)|want|prefer|which|ready|proceed|ok(?:ay)?)\b|[？؟]", re.I
)
_OFFER = regex(r"\W*+(?:Would you|Do you want|Want me|Shall I|(?:Can|Could) you|Which\b.{0,80}\byou)\b")
# An aside, an emoji or a request to reply may follow any question without answering it.
_ASIDE = regex(r"[(（].*[)）]\.?$|\W*+$|(?:Just |Please )?(?:[Ll]et me know|[Tt]ell me|[Ss]ay|[Rr]eply|[Cc]onfirm)\b")
# These may follow a question that is plainly meant for the reader.
_REMARK = regex(
    r"(?:If (?:so|yes|not|you)|Otherwise|Or|For (?:example|instance)|Once you|I (?:can|could|would|recommend|lean)"
    r"|I['’](?:d|ll wait)|Happy to|My (?:recommendation|preference|suggestion))\b"
)


def closing_question(message: str) -> str | None:
    """The question as one line of at most SUMMARY_CHARS, without its emphasis."""
    if not any(map(message[-_ENDING_CHARS:].__contains__, _MARKS)):
        return None
    lines = _last_lines(without_terminal_codes(message))
    if question := _at_the_end_of(lines):
        return question
    question = _at_the_end_of(lines[:-1])
    return question if question and _leaves_open(question, lines[-1]) else None


def _at_the_end_of(lines: list[str]) -> str | None:
    start = _start_of_list(lines)
    if start is None:
        return _question_in(lines[-1]) if lines else None
    lead = lines[start - 1] if start else ""
    indent = len(lines[start]) - len(lines[start].lstrip())
    items = [line[indent:] for line in lines[start:] if _ITEM.match(line, indent)]
    question = _question_in(lead.removesuffix(":") if lead.endswith("?:") else lead)
    if question and len(items) <= _MOST_OPTIONS and _offers_choice(question, items):
        return question
    if not any(mark in "".join(items) for mark in _MARKS):
        return None
    if _TO_THE_READER.search(offer := _sentences(lead)[-1][0]) and _OPENS_CHOICE.search(offer):
        return _shown(" ".join([offer, *items]))
    asked = [found for item in items if (found := _question_in(_BULLET.sub("", item, count=1)))]
    is_for_reader = "question" in lead.lower() or any(map(_TO_THE_READER.search, asked))
    return _shown(" ".join(asked)) if is_for_reader and _question_in(items[-1]) else None


def _offers_choice(question: str, items: list[str]) -> bool:
    """The list after a question such as "What changed?" is its answer."""
    return bool(_TO_THE_READER.search(question) or " or " in question or _CHOICE.match(items[0]))


def _leaves_open(question: str, rest: str) -> bool:
    is_remark = _REMARK.match(rest) and _TO_THE_READER.search(question)
    return len(rest) <= _LONGEST_REMARK and bool(_ASIDE.match(rest) or is_remark)


def _last_lines(message: str) -> list[str]:
    """The last lines that are not blank. A block of code is one line, which holds only its fence."""
    lines: list[str] = []
    fence = ""
    for line in message.splitlines():
        found = _FENCE.match(line)
        if fence:
            fence = "" if found and found[1].startswith(fence) and not found[2].strip() else fence
        elif found and "`" not in found[2]:
            fence = found[1]
            lines.append("```")
        elif line.strip() and not _RULE.fullmatch(line.strip()):
            lines.append(line.rstrip()[-_ENDING_CHARS:])
    return lines[-_MOST_OPTION_LINES - 2 :]


def _start_of_list(lines: list[str]) -> int | None:
    """Where the list begins with which the lines end. An indented line belongs to the item above it."""
    start = None
    for at in reversed(range(len(lines))):
        if _ITEM.match(lines[at].lstrip()):
            start = at
        elif not lines[at][0].isspace():
            break
    return start


def _question_in(line: str) -> str | None:
    """The line's last question, if nothing but a remark follows it."""
    if _NOT_PROSE.match(line.lstrip()) or line.startswith(("    ", "\t")):
        return None
    sentences = _sentences(line)
    asking = {at for at, (_, masked) in enumerate(sentences) if _ASKS.search(masked)}
    if not asking:
        return None
    first = last = max(asking)
    while first - 1 in asking:
        first -= 1
    question = " ".join(text for text, _ in sentences[first : last + 1])
    rest = " ".join(text for text, _ in sentences[last + 1 :])
    is_left_open = _leaves_open(question, rest) or (_OFFER.match(question) and len(rest) <= _LONGEST_REMARK)
    return _shown(question) if is_left_open else None


def _sentences(line: str) -> list[tuple[str, str]]:
    """Each sentence as it is written, and with its code, URLs and quotations blanked out."""
    line = _LINK.sub(r"\1", line.strip())
    masked = _QUOTED.sub(lambda quoted: "x" * len(quoted[0]), line)
    edges = [0, *(end.end() for end in _SENTENCE_END.finditer(masked)), len(line)]
    spans = [(start, end) for start, end in pairwise(edges) if start < end]
    return [(line[start:end].strip(), masked[start:end]) for start, end in spans] or [("", "")]


def _shown(question: str) -> str:
    """A long question keeps both its ends, so that it still reads as a question."""
    text = " ".join(question.replace("**", "").strip("*_ ").split())
    half = SUMMARY_CHARS // 2 - 2
    return text if len(text) <= SUMMARY_CHARS else f"{text[:half]} … {text[-half:]}"
