"""The tools' arguments. One class gives a tool's schema and checks its calls."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import click
import msgspec
from msgspec import Meta

from board.model.outcome import TurnOutcome
from board.model.status import Status
from board.queries.interface import Grouping
from board.queries.results.report import ReportGrouping

MAX_LIMIT = 100

_TIMES = "A date such as 2026-03-09, a time ago such as 12h or 7d, or today, yesterday, this-week or last-month."
_Word = Annotated[str, Meta(max_length=1000)]
_Limit = Annotated[int, Meta(ge=1, description="How many to list.")]
_Seq = Annotated[int, Meta(ge=1, le=10**12)]
_SessionId = Annotated[str, Meta(min_length=1, max_length=128, description="A session's id, or a unique start of it.")]


class Arguments(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    limit: _Limit = 20
    cursor: Annotated[_Word, Meta(description="From the end of a reply. Keep the other arguments the same.")] = ""


class Filtered(Arguments, kw_only=True):
    project: Annotated[_Word, Meta(description="A project's name or folder.")] = ""
    since: Annotated[_Word, Meta(description=_TIMES)] = ""
    until: _Word = ""
    source: Annotated[_Word, Meta(description="An agent CLI's command, as replies show it.")] = ""
    branch: _Word = ""
    ticket: Annotated[_Word, Meta(description="Such as SHOP-101 or #45.")] = ""
    tag: _Word = ""
    owner: Annotated[_Word, Meta(description="Who forwarded the session from another machine.")] = ""

    def filters(self) -> dict[str, str]:
        """The filters that were given, under the API's names."""
        names = ("project", "since", "until", "source", "branch", "ticket", "tag", "owner")
        return {name: value for name in names if (value := getattr(self, name))}


class SearchArguments(Filtered, kw_only=True):
    query: Annotated[str, Meta(min_length=1, max_length=100_000, description="Words, or a pasted error message.")]
    session: Annotated[_Word, Meta(description="Only in this session, which lists all its matches.")] = ""
    limit: _Limit = 6


class ListArguments(Filtered, kw_only=True):
    status: Literal[Status, "live", "any"] = "any"
    outcome: Literal[TurnOutcome, "any"] = "any"
    limit: _Limit = 10


class SessionArguments(Arguments, kw_only=True):
    id: _SessionId
    around: Annotated[_Seq, Meta(description="Shows the events around this #number.")] | msgspec.UnsetType = (
        msgspec.UNSET
    )
    event: Annotated[_Seq, Meta(description="Shows the text, output and diff of this #number.")] | msgspec.UnsetType = (
        msgspec.UNSET
    )


class FileArguments(Arguments, kw_only=True):
    path: Annotated[
        str, Meta(min_length=1, max_length=2000, description="Absolute, or relative to the folder you were started in.")
    ]
    limit: _Limit = 8


class UsageArguments(Filtered, kw_only=True):
    by: Grouping = "model"


class ReportArguments(Filtered, kw_only=True):
    by: ReportGrouping = "ticket"
    limit: _Limit = 10


Chosen = TypeVar("Chosen", bound=Arguments)


def schema_of(kind: type[Arguments]) -> dict[str, Any]:
    """Only the plainest keywords of JSON Schema are used, since some models' APIs refuse the rest."""
    generated = msgspec.json.schema(kind)["$defs"][kind.__name__]
    properties = {}
    for name, field in generated["properties"].items():
        kept = {key: field[key] for key in ("type", "enum", "description", "default") if field.get(key)}
        properties[name] = {"type": "string"} | kept
    return {"type": "object", "properties": properties, "required": generated["required"]}


def parse(kind: type[Chosen], given: Mapping[str, object]) -> Chosen:
    """Takes null for an argument that is left out, and "5" for 5, as models often send them."""
    properties = schema_of(kind)["properties"]
    if unknown := [name for name in given if name not in properties]:
        raise click.ClickException(
            f"There is no argument {unknown[0][:60]!a}. This tool takes {', '.join(properties)}."
        )
    try:
        present = {name: value for name, value in given.items() if value is not None}
        arguments = msgspec.convert(present, kind, strict=False)
    except msgspec.ValidationError as error:
        name = re.findall(r"`(?:\$\.)?(\w+)`", str(error))[-1]
        field = properties[name]
        if "enum" in field:
            raise click.ClickException(f"{name!r} must be one of {', '.join(field['enum'])}.") from None
        problem = f"is wrong. {str(error).partition(' - at ')[0]}" if name in present else "is required"
        raise click.ClickException(f"{name!r} {problem}. {field.get('description', '')}".rstrip()) from None
    return msgspec.structs.replace(arguments, limit=min(arguments.limit, MAX_LIMIT))


def bad_cursor() -> click.ClickException:
    return click.ClickException("'cursor' must come from this tool's last reply. Leave it out for the first page.")


def offset_in(cursor: str) -> int:
    if not re.fullmatch(r"[0-9]{0,12}", cursor):
        raise bad_cursor()
    return int(cursor or 0)
