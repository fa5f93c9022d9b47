"""The API's reading routes: rows, timelines, search, usage, reports and export.

Each route notes whether all history is read before it asks its query, since an import may end while the query runs.
"""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from board.queries.interface import GROUPINGS, REPORT_GROUPINGS, ExportFormat
from board.system.time_slice import in_thread
from board.web import params
from board.web.backend import backend_of, queries_of
from board.web.replies import JSON, download_headers

MAX_EVENTS = 5000
MAX_ROWS = 5000
MAX_EDITORS = 200
MAX_PATH_CHARS = 4096
MAX_HITS_PER_SESSION = 20

_MEDIA_TYPES: dict[ExportFormat, str] = {"md": "text/markdown", "jsonl": "application/x-ndjson"}


async def list_sessions(request: Request) -> JSON:
    filters, limit = params.filters(request), params.limit(request, 200, MAX_ROWS)
    is_complete = backend_of(request).has_all_history
    listing = await queries_of(request).list_sessions(filters, limit, params.list_cursor(request))
    page = {"sessions": listing.rows, "total": listing.total, "next": params.encode_cursor(listing.next)}
    if not is_complete:
        page["caughtUp"] = False
    problems = [f"{one.text} {one.mend}" for one in backend_of(request).storage_problems()]
    return JSON(page | {"problems": problems} if problems else page)


async def get_session(request: Request) -> JSON:
    return JSON(await queries_of(request).row(request.path_params["id"]))


async def get_events(request: Request) -> JSON:
    limit = params.limit(request, 200, MAX_EVENTS)
    before, around = params.whole_number(request, "before"), params.whole_number(request, "around")
    if before is not None and around is not None:
        raise HTTPException(422, "give 'before' or 'around', not both")
    page = await queries_of(request).events(request.path_params["id"], limit, before, around)
    return JSON({"events": page.events, "offset": page.offset, "count": page.total, "cursor": page.cursor})


async def get_hits(request: Request) -> JSON:
    per_session = params.whole_number(request, "perSession", least=1)
    search = params.search(request, hits_per_session=per_session and min(per_session, MAX_HITS_PER_SESSION))
    is_complete = backend_of(request).has_all_history
    results = await queries_of(request).search(search)
    hits = [
        {
            "session": session.id,
            "seq": seq,
            "snippet": snippet.text,
            "marks": snippet.marks,
            "ts": event["ts"],
            "kind": event["kind"],
            "tool": event.get("tool"),
            "label": session.label,
            "title": session.title,
            "project": session.project,
        }
        for session, seq, event, snippet in results.hits
    ]
    next_cursor = params.encode_cursor(results.next)
    return JSON({"hits": hits, "next": next_cursor, "caughtUp": is_complete and not results.unindexed})


async def get_file_activity(request: Request) -> JSON:
    path, queries = request.query_params.get("path", ""), queries_of(request)
    if not path.startswith("/") or "\0" in path or len(path) > MAX_PATH_CHARS:
        raise HTTPException(422, f"'path' must be a file's absolute path, of at most {MAX_PATH_CHARS} characters")
    limit, offset = params.limit(request, 20, MAX_EDITORS), params.whole_number(request, "offset") or 0
    is_complete = backend_of(request).has_all_history
    editors, has_more = await queries.file_activity(path, limit, offset)
    following = offset + limit if has_more else None
    return JSON({"editors": editors, "next": following, "caughtUp": is_complete})


async def get_process(request: Request) -> JSON:
    return JSON({"session": await queries_of(request).session_of_process(params.whole_number(request, "pid") or 0)})


async def get_usage(request: Request) -> Response:
    by, form = params.one_of(request, "by", GROUPINGS), params.one_of(request, "format", ("json", "csv"))
    is_complete = backend_of(request).has_all_history
    report = await queries_of(request).usage(by, params.filters(request))
    if form == "csv":
        from board.queries.export.usage_csv import usage_csv

        headers = download_headers(f"usage-by-{by}.csv")
        return Response(await in_thread(usage_csv, by, report["rows"]), media_type="text/csv", headers=headers)
    return JSON({**report, "caughtUp": is_complete})


async def get_limits(request: Request) -> JSON:
    return JSON({"limits": await queries_of(request).limits()})


async def get_budgets(request: Request) -> JSON:
    return JSON({"budgets": await queries_of(request).budgets()})


async def get_report(request: Request) -> Response:
    by, form = params.one_of(request, "by", REPORT_GROUPINGS), params.one_of(request, "format", ("json", "md"))
    filters = params.report_filters(request)
    is_complete = backend_of(request).has_all_history
    report = (await queries_of(request).report(by, filters)).report
    if form == "md":
        from board.web.pages.report import markdown_of

        return Response(await markdown_of(report, filters.zone, is_complete=is_complete), media_type=_MEDIA_TYPES["md"])
    return JSON({**report, "caughtUp": is_complete})


async def get_export(request: Request) -> StreamingResponse:
    form, session_id = params.one_of(request, "format", _MEDIA_TYPES), request.path_params["id"]
    chunks = await queries_of(request).export(session_id, form)
    return StreamingResponse(chunks, media_type=_MEDIA_TYPES[form], headers=download_headers(f"{session_id}.{form}"))
