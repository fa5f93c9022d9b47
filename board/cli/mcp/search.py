"""The `search` tool."""

import itertools
import re
from collections.abc import Iterator

import click

from board.agents.shared.mcp_settings import SERVER_NAME
from board.cli.mcp.arguments import SearchArguments, bad_cursor
from board.cli.mcp.replies import Reply, when
from board.cli.replies import SearchHit, SearchReply
from board.model.text import without_terminal_codes
from board.queries.search_syntax import MAX_QUERY_CHARS, parse_query

_HITS_SHOWN = 2
_HITS_FETCHED = 8
_FEWEST_LETTERS = 16
"""Less than this of an error message, such as "Error: failed", would match far too much."""
_OWN_TOOL = re.compile(SERVER_NAME.replace("-", "[-_]"))
_NAMES_AN_ERROR = re.compile(r"error|exception|fail|fatal|panic|cannot|can't|denied|not found|undefined", re.IGNORECASE)
_STATES_AN_ERROR = re.compile(r"(?:error|exception|fatal|panic)[\w\[\] ]{0,12}: *\S", re.IGNORECASE)
_PATH_OR_NUMBER = re.compile(r"[/\\]|[:(=]\d|^\W*+\d|[0-9a-f]{8}")


def search(reply: Reply, arguments: SearchArguments) -> None:
    if not parse_query(arguments.query).expression:
        raise click.ClickException("'query' has no word to search for. Give words, or paste an error message.")
    queries = list(dict.fromkeys(_ever_looser(arguments.query)))
    scope = reply.find_session(arguments.session)["id"] if arguments.session else None

    def page(attempt: int, cursor: str = "") -> SearchReply:
        found: SearchReply = reply.get(
            "/api/search",
            q=queries[attempt],
            limit=arguments.limit,
            cursor=cursor,
            session=scope,
            perSession=None if scope else _HITS_FETCHED,
            **arguments.filters(),
        )
        return found | {"hits": [hit for hit in found["hits"] if not _is_echo(hit)]}

    if arguments.cursor:
        given = re.fullmatch(r"([0-9])\.([\w-]+)", arguments.cursor)
        if not given or (attempt := int(given[1])) >= len(queries):
            raise bad_cursor()
        results = page(attempt, given[2])
    else:
        attempt, results = 0, page(0)
        # The asker's own session has just seen the whole message, which is no reason to stop looking.
        while attempt + 1 < len(queries) and not _has_news(results, None if scope else reply.asker):
            attempt, results = attempt + 1, page(attempt + 1)
    if attempt and results["hits"]:
        reply.add("No other session has all of the query. These match only", reply.quote(queries[attempt], 300))
    for _, group in itertools.groupby(results["hits"], key=lambda hit: hit["session"]):
        _add_session(reply, list(group), is_whole=bool(scope))
    is_maybe_own = reply.asker is None and len({hit["session"] for hit in results["hits"]}) == 1
    if is_maybe_own and not scope and attempt + 1 < len(queries):
        reply.add("If that session is your own, search for", reply.quote(queries[-1], 300))
    if results["hits"]:
        reply.add("To see what was done next, call get_session with the id and around=NUMBER.")
    elif not results["next"]:
        reply.add("Nothing matches. All words must be in one event: try fewer words, or fewer filters.")
    reply.more(results["next"] and f"{attempt}.{results['next']}", "Older matches")


def _ever_looser(query: str) -> Iterator[str]:
    """The query, then the line that states the error, then that line without the parts that differ from run to run."""
    query = without_terminal_codes(query).strip()
    yield query[:MAX_QUERY_CHARS]
    lines = [line.strip()[:MAX_QUERY_CHARS] for line in query.splitlines()]
    stating = [*filter(_STATES_AN_ERROR.search, reversed(lines)), *filter(_NAMES_AN_ERROR.search, lines)]
    if stating and not parse_query(stating[0]).has_operator:
        yield stating[0]
        words = [word.strip("\"'“”") for word in stating[0].split() if not _PATH_OR_NUMBER.search(word)]
        if sum(map(str.isalpha, "".join(words))) >= _FEWEST_LETTERS:
            yield " ".join(words)


def _has_news(results: SearchReply, asker: str | None) -> bool:
    return results["next"] is not None or any(hit["session"] != asker for hit in results["hits"])


def _is_echo(hit: SearchHit) -> bool:
    """The board records the calls of its own tools too, and each search would find itself."""
    return bool(_OWN_TOOL.search(hit["tool"] or ""))


def _add_session(reply: Reply, hits: list[SearchHit], *, is_whole: bool) -> None:
    first = hits[0]
    name = reply.name(first["session"], first["title"] or first["label"])
    reply.add(name, reply.labelled("in", first["project"], 80))
    shown = hits if is_whole else list({hit["snippet"]: hit for hit in reversed(hits)}.values())[::-1][:_HITS_SHOWN]
    for hit in shown:
        reply.add(
            f"#{hit['seq']}", when(hit["ts"]), reply.kind(hit["kind"]), reply.quote(hit["snippet"], 500), indent=True
        )
    if others := [f"#{hit['seq']}" for hit in hits if hit not in shown]:
        reply.add("also", *others, "and maybe more" * (len(hits) >= _HITS_FETCHED), indent=True)
