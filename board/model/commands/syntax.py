"""Parses a shell script into pipelines and commands. It expands nothing, and accepts a script that is malformed or cut.

`shlex` cannot serve here: it does not tell a quoted `|` from a pipe, and it reads a here-document as commands.
"""

import re
from typing import Literal

import msgspec

from board.model.regexes import regex

_MAX_DEPTH = 24

_BLANKS = regex(r"(?:[ \t\r]++|\\\n|#[^\n]*+)++")
_OPERATOR = regex(r"&&|\|\||\|&?|;;?|&(?!>)|\n|\)")
_REDIRECT = regex(r"(?:\d|&)?(<<<|<<-?|>>|>\||[<>]&|[<>](?!\())[ \t]*+")
_PLAIN_WORD = regex(r"""([^\s;&|()<>'"\\$`#]++)(?:[ \t]++|(?=[\n;&|)])|\Z)""")
_WORD_PART = regex(
    r"""(?P<nested>[$<>]\()|(?P<text>[^\s;&|()<>'"\\$`]++|\$|`[^`]*+`?)|'(?P<quoted>[^']*+)'?|\\(?P<escaped>.?)|\"""",
    re.DOTALL,
)
_QUOTED_PART = regex(r"""(?P<nested>\$\()|\\(?P<escaped>["\\$`\n])|(?P<text>[^"\\$]++|[\\$])|\"""")
_CLOSING_WORDS = {"{": "}", "if": "fi", "case": "esac", "for": "done", "while": "done", "until": "done"}
_IGNORED_WORDS = ("then", "else", "elif", "do", "time")

Grouping = Literal["braces", "subshell", "branch", "loop"]
_GROUPINGS: dict[str, Grouping] = {"}": "braces", "fi": "branch", "esac": "branch", "done": "loop"}


class Command(msgspec.Struct):
    """A program with its arguments, or a group of pipelines such as `( ... )` or a loop."""

    words: list[str] = []
    outputs: list[str] = []
    """The files that its output is redirected to."""
    body: "list[Pipeline]" = []
    grouping: Grouping = "subshell"
    substitutions: "list[list[Pipeline]]" = []
    """The scripts in its `$( ... )`."""
    is_negated: bool = False
    document: str = ""
    """The text of its here-document."""


class Pipeline(msgspec.Struct):
    """Commands that are joined by `|`."""

    commands: list[Command]
    operator: str
    """What follows the pipeline: `&&`, `||`, `&` or `;`. A line break and the end of the script count as `;`."""


def parse(script: str) -> list[Pipeline]:
    return _Parser(script).pipelines("")


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._depth = 0
        self._open_documents: list[tuple[str, Command]] = []

    def pipelines(self, closer: str) -> list[Pipeline]:
        """Reads up to and including `closer`, which is `)` or a word such as `done`."""
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            self._at = len(self._text)
        pipelines: list[Pipeline] = []
        commands: list[Command] = []
        is_closed = False
        while not is_closed:
            command, operator = self._command(closer)
            is_closed = operator in ("", closer)
            if command.words or command.body or command.outputs or command.substitutions:
                commands.append(command)
            elif operator == "\n":
                continue  # a line may end in `|` or `&&`
            if commands and operator not in ("|", "|&"):
                pipelines.append(Pipeline(commands, operator if operator in ("&&", "||", "&") else ";"))
                commands = []
        self._depth -= 1
        return pipelines

    def _command(self, closer: str) -> tuple[Command, str]:
        """Returns the next command, and the operator or closing word after it. That is "" at the end of the text."""
        command = Command()
        while True:
            if plain := _PLAIN_WORD.match(self._text, self._at):
                self._at = plain.end()
                if command.words or command.body:
                    command.words.append(plain[1])
                elif plain[1] == closer:
                    return command, closer
                else:
                    self._begin(command, plain[1])
            elif self._at >= len(self._text):
                return command, ""
            elif self._take(_BLANKS):
                continue
            elif operator := self._take(_OPERATOR):
                if operator[0] == "\n":
                    self._read_documents()
                return command, operator[0]
            elif redirect := self._take(_REDIRECT):
                self._redirect(command, redirect[1])
            elif self._text[self._at] == "(":
                self._at += 1
                command.body = self.pipelines(")")
            else:
                start = self._at
                command.words.append(self._word(command))
                self._at = max(self._at, start + 1)

    def _begin(self, command: Command, word: str) -> None:
        if closer := _CLOSING_WORDS.get(word):
            command.body, command.grouping = self.pipelines(closer), _GROUPINGS[closer]
        elif word == "!":
            command.is_negated = True
        elif word not in _IGNORED_WORDS:
            command.words.append(word)

    def _redirect(self, command: Command, operator: str) -> None:
        target = self._word(command)
        if operator in ("<<", "<<-"):
            self._open_documents.append((target, command))
        elif operator[0] == ">" and not (operator == ">&" and (target.isdigit() or target == "-")):
            command.outputs.append(target)

    def _word(self, command: Command) -> str:
        parts, is_quoted = [], False
        while part := self._take(_QUOTED_PART if is_quoted else _WORD_PART):
            if part.lastgroup is None:
                is_quoted = not is_quoted
            elif part.lastgroup == "nested":
                command.substitutions.append(self.pipelines(")"))
                parts.append("$()")
            elif part[0] != "\\\n":
                parts.append(part[part.lastgroup])
        return "".join(parts)

    def _read_documents(self) -> None:
        text = self._text
        for delimiter, command in self._open_documents:
            start = self._at
            while self._at < len(text):
                end = text.find("\n", self._at) + 1 or len(text)
                line, self._at = text[self._at : end], end
                if line.strip() == delimiter:
                    command.document = text[start : end - len(line)]
                    break
        self._open_documents = []

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found
