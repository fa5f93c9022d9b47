"""The HTTP connection to a receiver. It follows no redirect and uses no proxy, so only that address gets the token."""

import asyncio
import contextlib
import ssl
import time
from email.utils import parsedate_to_datetime
from typing import TypeVar

import httpx2
import msgspec

from board.forward.settings import Settings
from board.model.forwarding import PATH, VERSION, Holdings, Reply
from board.model.text import one_line, plain

T = TypeVar("T")

_CONNECT_SECONDS = 3
_LISTING_SECONDS = 10
_LONGEST_RETRY_AFTER = 300
_MAX_REPLY_BYTES = 8 << 20
_NEW_TOKEN = "Run `board forward` again, with a token of the scope post in BOARD_TOKEN."
_CHECK_URL = "Check the URL, and that the board there is new enough to take forwarded sessions."


class LinkFailure(Exception):
    """A request failed. `mend` is set where trying again cannot help until somebody acts."""

    def __init__(self, cause: str, mend: str | None = None, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.mend = mend
        self.status = status
        self.retry_after = retry_after


class TimedOut(LinkFailure):
    """The receiver took the connection, and then did not answer in time."""


class _Refusal(msgspec.Struct):
    detail: str


class Link:
    """Requests to one receiver for one home. Connections stay open between requests, until `close`."""

    def __init__(self, settings: Settings, home_id: str) -> None:
        """For https this reads the system's certificates, so the daemon calls it in a thread."""
        self._url = settings.url + PATH
        self._token = settings.token
        self._home_id = home_id
        self._client = httpx2.AsyncClient(
            headers={"authorization": f"Bearer {settings.token}", "accept-encoding": "identity"},
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            # A server closes an idle connection after five seconds, and a request sent just then would fail.
            limits=httpx2.Limits(keepalive_expiry=4),
            verify=ssl.create_default_context() if settings.url.startswith("https:") else False,
            trust_env=False,
            follow_redirects=False,
        )

    async def close(self) -> None:
        await self._client.aclose()

    async def holdings(self, after: str | None = None) -> Holdings:
        query = {"home": self._home_id} | ({"after": after} if after else {})
        page = await self._exchange(self._client.build_request("GET", self._url, params=query), Holdings)
        if page.version != VERSION:
            cause = f"it takes version {page.version} of the protocol, and this board sends version {VERSION}"
            raise LinkFailure(cause, "Upgrade the older of the two.")
        return page

    async def post(self, body: bytes, seconds: float) -> Reply:
        headers = {"content-type": "application/json", "content-encoding": "gzip"}
        request = self._client.build_request("POST", self._url, content=body, headers=headers)
        return await self._exchange(request, Reply, seconds)

    async def _exchange(self, request: httpx2.Request, kind: type[T], seconds: float = _LISTING_SECONDS) -> T:
        try:
            async with asyncio.timeout(seconds):
                response = await self._client.send(request, stream=True)
                async with contextlib.aclosing(response):
                    body = await _body_of(response)
        except TimeoutError:
            raise TimedOut(f"it did not answer within {seconds:.0f} seconds") from None
        except (httpx2.HTTPError, OSError) as error:
            raise _failure_to_reach(error) from None
        if response.status_code != 200:
            raise self._refusal(response, body)
        try:
            return msgspec.json.decode(body, type=kind)
        except (ValueError, RecursionError):
            raise LinkFailure("it answers, but not as a board does", _CHECK_URL) from None

    def _refusal(self, response: httpx2.Response, body: bytes) -> LinkFailure:
        status = response.status_code
        if 300 <= status < 400:
            target = self.quoted(response.headers.get("location", "").partition("?")[0]) or "another address"
            return LinkFailure(f"it redirects to {target}", "Give the board's own address.", status)
        if status in (404, 405):
            return LinkFailure(f"it has no route {PATH}", _CHECK_URL, status)
        cause = f"it answers {status}"
        with contextlib.suppress(ValueError, RecursionError):
            cause += f" ({self.quoted(msgspec.json.decode(body, type=_Refusal).detail)})"
        if status >= 500 or status in (408, 429):
            return LinkFailure(cause, None, status, _seconds_in(response.headers.get("retry-after", "")))
        is_about_token = status == 401 or (status == 403 and "token" in cause)
        return LinkFailure(cause, _NEW_TOKEN if is_about_token else "Check the URL and the other board.", status)

    def quoted(self, text: str) -> str:
        """What the receiver said, made fit to show."""
        return one_line(plain(text.replace(self._token, "[token]")))


async def _body_of(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > _MAX_REPLY_BYTES:
            raise LinkFailure("its reply is longer than any board's", _CHECK_URL)
    return bytes(body)


def _failure_to_reach(error: BaseException) -> LinkFailure:
    if isinstance(error, httpx2.ConnectTimeout):
        return LinkFailure(f"it cannot be reached (no connection within {_CONNECT_SECONDS} seconds)")
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            mend = "Renew it, or name its authority's certificate in SSL_CERT_FILE, also for the daemon."
            return LinkFailure(f"its certificate is not trusted ({cause.verify_message})", mend)
        if isinstance(cause, ssl.SSLError) and cause.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return LinkFailure("it does not speak HTTPS", "Check the URL's scheme and port.")
    is_refused = any(isinstance(cause, ConnectionRefusedError | ExceptionGroup) for cause in causes)
    reason = "nothing listens there" if is_refused else str(error).rstrip(".") or "the connection broke"
    return LinkFailure(f"it cannot be reached ({one_line(plain(reason))})")


def _seconds_in(retry_after: str) -> float:
    """The header holds a number of seconds or a date."""
    try:
        seconds = (
            int(retry_after) if retry_after.isdigit() else parsedate_to_datetime(retry_after).timestamp() - time.time()
        )
    except ValueError:
        return 0
    return min(max(0, seconds), _LONGEST_RETRY_AFTER)
