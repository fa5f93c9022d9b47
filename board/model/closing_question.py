"""Finds the question with which a message ends. A question that the text goes on from is not left to the reader."""

import re
from itertools import pairwise

from board.model.text import SUMMARY_CHARS, without_terminal_codes

_ENDING_CHARS = 3000
_MOST_OPTIONS = 8
_MOST_OPTION_LINES = 24
_LONGEST_REMARK = 240

_MARKS = "?？؟"
_FENCE = re.compile(r"[ \t]*+(`{3,}+|~{3,}+)(.*)")
_ITEM = re.compile(r"(?:[-*+•] |\**+(?:\(?(?:\d{1,2}|[A-Za-z])[.)]\**+ |\d{1,2}[、．]|Option \w{1,2}\b))")
_BULLET = re.compile(r"(?:[-*+•]|\d{1,2}[.)]) ++")
_RULE = re.compile(r"[-*_─=]{3,}+")
_NOT_PROSE = re.compile(r"#{1,6} |[>|]|```")
_LINK = re.compile(r"\[([^\[\]\n]{1,300}+)\]\([^()\s]{1,1000}+\)")
# Code, a URL or a quotation. A question mark inside one of these asks the reader nothing.
_QUOTED = re.compile(
    r"""``.{1,300}?``|`[^`]*+`|\bhttps?://\S++|"[^"]*+"|“[^“”]*+”|「[^「」]*+」|«[^«»]*+»|(?<!\w)['‘][^'‘’]*+['’](?!\w)"""
)
_SENTENCE_END = re.compile(
    r"""(?:(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\betc)[.!?؟][)*_]*+(?:\s++|$)|[。！？][)）*_]*+\s*+)"""
)
_ASKS = re.compile(rf"(?:[\w)）\]*_%/>'’… ][{_MARKS}])[{_MARKS}!！]*+[)）*_~\s]*+$")
# What may follow a question without answering it: an aside, an offer, or a request to reply.
_REMARK = re.compile(
    r"[(（].*[)）]\.?$|[^\w]*+$|(?:If (?:so|yes|not|you)|Otherwise|Or\b|For (?:example|instance)|(?:Just |Please )?"
    r"(?:[Ll]et me know|[Tt]ell me|[Ss]ay|[Rr]eply|[Cc]onfirm)|Once you|I can|I could|I['’]d|I would|I recommend"
    r"|I['’]ll wait|Happy to|My (?:recommendation|preference|suggestion))"
)
_TO_THE_READER = re.compile(
    r"\b(?:you|your|(?:shall|should|can|may|do) (?:I|we)|want|prefer|which|ready|ok(?:ay)?)\b|[^\x00-\x7f]", re.I
)
_OFFER = re.compile(r"\W*+(?:Would you|Do you|Want me|Shall|Should (?:I|we)|(?:Can|Could) you)\b")


def closing_question(message: str) -> str | None:
    """The question as one line of at most SUMMARY_CHARS, without its emphasis."""
    if not any(mark in message[-_ENDING_CHARS:] for mark in _MARKS):
        return None
    lines = _last_lines(without_terminal_codes(message))
    if lines and (len(lines[-1]) <= _LONGEST_REMARK and _REMARK.match(lines[-1]) and not _question_in(lines[-1])):
        lines.pop()
    if not lines:
        return None
    start = _start_of_list(lines)
    if start is None:
        return _question_in(lines[-1])
    lead = lines[start - 1] if start else ""
    items = [line for line in lines[start:] if _ITEM.match(line)]
    question = _question_in(lead.removesuffix(":") if lead.endswith("?:") else lead)
    if question and len(items) <= _MOST_OPTIONS and (_TO_THE_READER.search(question) or _are_choices(items)):
        return question
    if _OFFER.match(offer := _sentences(lead)[-1][0]) and lead.rstrip("*").endswith(":") and "?" in "".join(items):
        return _shown(" ".join([offer, *items]))
    asked = [found for item in items if (found := _question_in(_BULLET.sub("", item, count=1)))]
    is_for_reader = "question" in lead.lower() or any(map(_TO_THE_READER.search, asked))
    return _shown(" ".join(asked)) if is_for_reader and _question_in(items[-1]) else None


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
    if start is not None and lines[start][0].isspace():
        lines[start:] = [line.removeprefix(lines[start][: -len(lines[start].lstrip())]) for line in lines[start:]]
    return start


def _are_choices(items: list[str]) -> bool:
    """A list after "What changed?" answers it. Short items after another question are what there is to choose from."""
    return len(items) > 1 and all(len(item) <= 60 and not re.match(r"\S+ \w+ed\b", item) for item in items)


def _question_in(line: str) -> str | None:
    """The line's last question, if nothing but a remark follows it."""
    if _NOT_PROSE.match(line.lstrip()) or line.startswith(("    ", "\t")):
        return None
    sentences = _sentences(line)
    asking = [at for at, (_, masked) in enumerate(sentences) if _ASKS.search(masked)]
    if not asking:
        return None
    first = last = asking[-1]
    while first - 1 in asking:
        first -= 1
    question = " ".join(text for text, _ in sentences[first : last + 1])
    rest = " ".join(text for text, _ in sentences[last + 1 :])
    is_left_open = not rest or (len(rest) <= _LONGEST_REMARK and (_REMARK.match(rest) or _OFFER.match(question)))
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
