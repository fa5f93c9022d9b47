"""Query parameters, read strictly: a mistake is a 422 that names the parameter, never an empty result."""

import base64
import dataclasses
import re
from collections.abc import Collection
from datetime import date, timedelta, tzinfo
from typing import Literal, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request

from board.model.dates import day_of, day_start, period_bound
from board.model.jsontext import without_surrogates
from board.model.outcome import OUTCOMES
from board.model.status import STATUSES
from board.model.tags import split_tags
from board.model.tickets import ticket_as_typed
from board.queries.interface import Filters, Search
from board.queries.results.rows import ListCursor
from board.queries.results.search import SearchCursor
from board.queries.search_syntax import parse_query
from board.web.backend import queries_of

T = TypeVar("T")
Choice = TypeVar("Choice", bound=str)

MAX_HITS = 1000
DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")

_LATEST_BOUND = 253_402_041_600  # 9999-12-29: a report must be able to spell its end, and the next day, in any zone
_ZONE_COOKIE = "board-time-zone"  # static/browse.js sets it
_ZONE_NAME = re.compile(r"[\w+-]{1,32}(?:/[\w+-]{1,32}){0,2}", re.ASCII)
_HOME_ID = re.compile("[0-9a-f]{32}")
_LIST_CURSOR: msgspec.json.Decoder[ListCursor] = msgspec.json.Decoder(ListCursor)
_SEARCH_CURSOR: msgspec.json.Decoder[SearchCursor] = msgspec.json.Decoder(SearchCursor)
_FILTER_NAMES = (
    "q project model source agent task ticket tag branch host owner session status outcome since until".split()
)


def whole_number(request: Request, name: str, least: int = 0) -> int | None:
    text = request.query_params.get(name)
    if not text:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 19 and int(text) >= least):
        raise HTTPException(422, f"{name!r} must be a whole number, {least} or more")
    return int(text)


def one_of(request: Request, name: str, choices: Collection[Choice], default: Choice | None = None) -> Choice:
    """The first choice is the default, unless another is given."""
    given = request.query_params.get(name) or default or next(iter(choices))
    for choice in choices:
        if choice == given:
            return choice
    raise HTTPException(422, f"{name!r} must be one of {', '.join(choices)}")


def limit(request: Request, default: int, maximum: int) -> int:
    return min(whole_number(request, "limit", least=1) or default, maximum)


def _zone_named(name: str) -> tzinfo | None:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError  # only a browser names a zone

    try:
        return ZoneInfo(name) if _ZONE_NAME.fullmatch(name) else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


def _time_zone(request: Request, *, is_page: bool) -> tzinfo | None:
    """The zone in `tz`, else for a page the browser's. None is the daemon's own."""
    if name := request.query_params.get("tz"):
        if zone := _zone_named(name.replace(" ", "+")):
            return zone
        raise HTTPException(422, "'tz' must be the name of a time zone, such as Europe/Berlin or UTC")
    return _zone_named(request.cookies.get(_ZONE_COOKIE, "")) if is_page else None


def _bound(request: Request, name: Literal["since", "until"], zone: tzinfo | None, *, is_page: bool) -> float | None:
    text = request.query_params.get(name)
    if not text:
        return None
    try:
        # An offset's plus sign turns into a space when a URL is typed by hand.
        spelling = text.replace(" ", "+") if "T" in text else text
        bound = period_bound(spelling, queries_of(request).now(), is_end=name == "until", zone=zone)
        if is_page and name == "until" and DATE.fullmatch(text):
            day = date.fromisoformat(text)
            return bound + 86400 if day == date.max else day_start(day + timedelta(days=1), zone)
        return bound
    except (ValueError, OverflowError) as error:
        raise HTTPException(422, f"{name!r} {error}") from None


def filters(request: Request, *, is_page: bool = False) -> Filters:
    """A page counts days in the browser's time zone, and its end date includes that day, as a form's reader expects."""

    def alternatives(name: str) -> frozenset[str]:
        return frozenset(filter(None, request.query_params.getlist(name)))

    def some_of(name: str, choices: Collection[str]) -> frozenset[str]:
        words = frozenset(word for given in alternatives(name) for word in given.lower().split(","))
        if not words.issubset(choices):
            raise HTTPException(422, f"{name!r} must be one or more of {', '.join(choices)}")
        return words

    zone = _time_zone(request, is_page=is_page)
    return Filters(
        status=some_of("status", STATUSES),
        outcome=some_of("outcome", OUTCOMES),
        source=alternatives("source"),
        agent=alternatives("agent"),
        model=alternatives("model"),
        project=alternatives("project"),
        since=_bound(request, "since", zone, is_page=is_page),
        until=_bound(request, "until", zone, is_page=is_page),
        task=alternatives("task"),
        session=alternatives("session"),
        tag=frozenset(tag.casefold() for tag in split_tags(alternatives("tag"))),
        ticket=frozenset(map(ticket_as_typed, split_tags(alternatives("ticket")))),
        branch=alternatives("branch"),
        host=alternatives("host"),
        owner=alternatives("owner"),
        zone=zone,
    )


def page_filters(request: Request) -> Filters:
    """A page's filters, and the words in `q`."""
    words = tuple(request.query_params.get("q", "").casefold().split())
    return dataclasses.replace(filters(request, is_page=True), words=words)


def report_filters(request: Request, *, is_page: bool = False) -> Filters:
    """Unless it is given, the period's end is that of today, and its start is that of the day on which it ends."""
    given = filters(request, is_page=is_page)
    since, until, zone = given.since, given.until and min(given.until, _LATEST_BOUND), given.zone
    if since is not None and since >= _LATEST_BOUND:
        raise HTTPException(422, "'since' must be before the end of the year 9999")
    if until is None:
        until = day_start(day_of(max(queries_of(request).now(), since or 0), zone) + timedelta(days=1), zone)
    if since is None:
        since = day_start(day_of(until - 1, zone), zone)
    if until <= since:
        raise HTTPException(422, "'until' must be later than 'since'; for one day, give the next day's date as 'until'")
    return dataclasses.replace(given, since=since, until=until)


def filter_parameters(request: Request) -> dict[str, list[str]]:
    """A page's filters as the URL spells them, for building links."""
    query = request.query_params
    return {name: values for name in _FILTER_NAMES if (values := list(filter(None, query.getlist(name))))}


def search(request: Request, *, is_unfinished: bool = False, hits_per_session: int | None = None) -> Search:
    terms = parse_query(without_surrogates(request.query_params.get("q", "")), is_unfinished=is_unfinished)
    hits, cursor = limit(request, 50, MAX_HITS), _decode_cursor(request, _SEARCH_CURSOR)
    return Search(terms, filters(request), hits, cursor, hits_per_session)


def holdings_page(request: Request) -> tuple[str, str]:
    """The home whose forwarded sessions a sender asks about, and the session after which the page starts."""
    home, after = request.query_params.get("home", ""), request.query_params.get("after", "")
    if not _HOME_ID.fullmatch(home):
        raise HTTPException(422, "'home' must be the id of the sending home: 32 hexadecimal digits in lower case")
    if "\0" in after:
        raise HTTPException(422, "'after' must be the `next` of an earlier reply")
    return home, after


def list_cursor(request: Request) -> ListCursor | None:
    return _decode_cursor(request, _LIST_CURSOR)


def encode_cursor(cursor: ListCursor | SearchCursor | None) -> str | None:
    return base64.urlsafe_b64encode(msgspec.json.encode(cursor)).decode().rstrip("=") if cursor else None


def _decode_cursor(request: Request, decoder: msgspec.json.Decoder[T]) -> T | None:
    cursor = request.query_params.get("cursor")
    try:
        return decoder.decode(base64.urlsafe_b64decode(cursor + "==")) if cursor else None
    except ValueError:
        raise HTTPException(422, "'cursor' must be the `next` of an earlier reply") from None
