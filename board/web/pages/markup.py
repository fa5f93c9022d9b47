"""Markdown, code and diffs as HTML. Everything that a sender wrote comes out escaped."""

import contextlib
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from html import escape
from typing import TYPE_CHECKING, NamedTuple

from markupsafe import Markup
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename, get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String
from pygments.util import ClassNotFound

from board.model.event_codes import hunks_of
from board.model.text import escape_controls, plain

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Lexers are regular expressions, and some take quadratic time on long input.
_HIGHLIGHTED_CHARS = 12_000
_HIGHLIGHTED_LINE = 500
_MAX_DIFF_LINES = 3000
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})")
_CODE_SPAN = re.compile(r"`([^`]+)`")
_TOKEN_CLASSES = (
    (Comment, "t-comment"),
    (String, "t-string"),
    (Number, "t-number"),
    (Keyword, "t-keyword"),
    (Operator.Word, "t-keyword"),
    (Name.Function, "t-name"),
    (Name.Class, "t-name"),
    (Name.Tag, "t-name"),
    (Name.Decorator, "t-name"),
    (Generic.Inserted, "t-string"),
    (Generic.Deleted, "t-deleted"),
)


class DiffLine(NamedTuple):
    """One line of a diff, ready to draw."""

    kind: str
    number: int | None
    html: Markup


class Markdown:
    """Renders an agent's Markdown, without raw HTML or images."""

    @cached_property
    def _parser(self) -> "MarkdownIt":
        from markdown_it import MarkdownIt  # imported here to keep the daemon's start short

        options = {"breaks": True, "linkify": True, "highlight": lambda text, language, _: str(code(text, language))}
        parser = MarkdownIt("js-default", options).disable("image")
        if parser.linkify:
            # Only what starts with http:// or https://. Many a file name, such as README.md, looks like a domain.
            parser.linkify.set({"fuzzy_link": False, "fuzzy_email": False})
            for scheme in ("ftp:", "mailto:", "//"):
                parser.linkify.add(scheme, None)
        return parser

    def __call__(self, text: str) -> Markup:
        tokens = self._parser.parse(plain(text))
        for token in tokens:
            token.attrs.pop("style", None)  # a table's alignment, which the content policy would refuse
            if token.type in ("heading_open", "heading_close"):
                token.tag = "h4"  # a message must not outrank the page's own headings
            for child in token.children or ():
                _restrict_link(child.attrs)
                child.content = plain(child.content)  # parsing decodes `&#x202e;`, and `%1B` in an address
        html = self._parser.renderer.render(tokens, self._parser.options, {})
        # A sender's own `<table>` is escaped by now. The keyboard must be able to reach a table, to scroll it.
        return Markup(html.replace("<table>", '<table tabindex="0">'))


def _restrict_link(attributes: dict[str, str | int | float]) -> None:
    """Only web addresses stay links. A path names one of the agent's files, and must not lead into the board."""
    target = str(attributes.get("href", ""))
    if target.lower().startswith(("https://", "http://")):
        attributes.update(target="_blank", rel="noopener noreferrer", title=target)
    elif "href" in attributes:
        attributes["title"] = attributes.pop("href")


def code_spans(message: str) -> Markup:
    """A message of the board's or an agent's, with what it puts between backticks shown as code."""
    return Markup(_CODE_SPAN.sub(r"<code>\1</code>", str(Markup.escape(plain(message)))))


def code(text: str, language: str) -> Markup:
    return Markup("\n".join(_highlighted(escape_controls(text), _lexer_named(language[:40]))))


def file_code(text: str, path: str) -> Markup:
    return Markup("\n".join(_highlighted(escape_controls(text), _lexer_for(path))))


def diff_lines(diff: str, path: str) -> Iterator[DiffLine]:
    lines = escape_controls(hunks_of(diff)).rstrip("\n").split("\n")
    shown = lines[:_MAX_DIFF_LINES]
    source = "\n".join(line[1:] if line[:1] in "+- " else "" for line in shown)
    old = new = 0
    for line, html in zip(shown, _highlighted(source, _lexer_for(path)), strict=True):
        sign = line[:1] or " "
        if sign not in "+- ":
            if hunk := _HUNK.match(line):
                old, new = int(hunk[1]), int(hunk[2])
            elif sign != "\\":
                old = new = 0  # line numbers are unknown after a cut, or a header that has none
            yield DiffLine("hunk", None, Markup.escape(line))
            continue
        kind = {"+": "added", "-": "removed", " ": "same"}[sign]
        yield DiffLine(kind, (old if sign == "-" else new) or None, Markup(html))
        old += bool(old) and sign != "+"
        new += bool(new) and sign != "-"
    if len(lines) > len(shown):
        yield DiffLine("hunk", None, Markup.escape(f"… {len(lines) - len(shown):,} more lines"))


def _highlighted(text: str, lexer: Lexer | None) -> list[str]:
    """One piece of HTML for each line."""
    source = text.split("\n")
    if lexer is None or len(text) > _HIGHLIGHTED_CHARS or max(map(len, source)) > _HIGHLIGHTED_LINE:
        return [escape(line) for line in source]
    tokens = []
    with contextlib.suppress(Exception):
        tokens = [(kind, value) for _, kind, value in lexer.get_tokens_unprocessed(text + "\n")]
    if "".join(value for _, value in tokens) != text + "\n":
        return _highlighted(text, None)  # of hundreds of lexers, some fail, and some drop or add text
    lines = [""]
    for kind, value in tokens:
        style = next((name for family, name in _TOKEN_CLASSES if kind[: len(family)] == family), None)
        first, *rest = (
            f'<span class="{style}">{escape(part)}</span>' if style and part else escape(part)
            for part in value.split("\n")
        )
        lines[-1] += first
        lines += rest
    return lines[:-1]


def _lexer_for(path: str) -> Lexer | None:
    name = path.replace("\\", "/").rpartition("/")[2]
    return _lexer_for_file("file." + name.rpartition(".")[2] if "." in name else name)


@lru_cache(maxsize=64)
def _lexer_named(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None


@lru_cache(maxsize=64)
def _lexer_for_file(name: str) -> Lexer | None:
    found = find_lexer_class_for_filename(name)
    return found() if found else None
