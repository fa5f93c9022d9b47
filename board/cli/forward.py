"""`board forward`."""

import asyncio
import contextlib
import os
import sys
import time
from collections.abc import Iterator

import click
import msgspec

from board.cli.api import Api
from board.cli.options import home_option, json_option
from board.cli.terminal import echo_json, plain_line
from board.forward.settings import (
    Settings,
    Sharing,
    checked_token,
    checked_url,
    home_id,
    own_key,
    read_settings,
    write_settings,
)
from board.forward.status import ForwardingStatus, findings_of
from board.model.forwarding import Share
from board.model.jsontext import without_surrogates
from board.model.text import counted
from board.system.home import Home
from board.system.lock import running_url

_RELOAD, _PREVIEW = "/ui/forwarding", "/ui/forwarding/preview"
_WAIT_FOR_CHECK_SECONDS = 2


@click.command()
@click.argument("url", required=False)
@click.option(
    "--share",
    type=click.Choice(["all", "numbers"], case_sensitive=False),
    help="numbers sends labels, projects, branches, status, tokens and cost: no prompt, title, command, path or "
    "output.  [default: numbers]",
)
@click.option("--project", "projects", multiple=True, metavar="NAME", help="Only this project, by its name or folder.")
@click.option("--allow-http", is_flag=True, help="Allow plain HTTP to another machine, which anyone between can read.")
@click.option("--dry-run", is_flag=True, help="Print what would go, as JSON Lines. Send and change nothing.")
@click.option("--off", is_flag=True, help="Stop forwarding. The other board keeps what it has.")
@json_option
@home_option
def forward(
    home: Home,
    url: str | None,
    share: Share | None,
    projects: tuple[str, ...],
    allow_http: bool,
    dry_run: bool,
    off: bool,
    as_json: bool,
) -> None:
    """Copy this board's sessions to the board at URL, with its token in BOARD_TOKEN, from now on.

    With no URL, say how far behind the copy is.
    """
    token = os.environ.pop("BOARD_TOKEN", "")  # it is the other board's, and this home's daemon would refuse it
    if off and (url or share or projects or allow_http or dry_run):
        raise click.UsageError("--off takes no URL and no other choice")
    if not (url or dry_run) and (share or projects or allow_http):
        raise click.UsageError("give the URL too, with every choice that is to hold from now on")
    sharing = Sharing(share or "numbers", tuple(dict.fromkeys(map(_project_as_meant, projects))))
    try:
        if off:
            _turn_off(home, as_json)
        elif dry_run:
            if url:
                checked_url(url, allow_http=True)
            elif now := read_settings(home):
                sharing = Sharing(share or now.sharing.share, sharing.projects or now.sharing.projects)
            _preview(home, sharing)
        elif url:
            _turn_on(home, checked_url(url, allow_http), token, sharing, allow_http, as_json)
        else:
            _report(_status(home), as_json)
    except ValueError as error:
        raise click.ClickException(str(error)) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise click.ClickException(f"cannot write to {home.state}: {error.strerror}") from None


def _project_as_meant(typed: str) -> str:
    name = without_surrogates(typed.strip())
    if not name:
        raise click.UsageError("--project needs a name")
    is_folder = name in (".", "..") or name.startswith(("./", "../", "~/", "/"))
    return os.path.abspath(os.path.expanduser(name)) if is_folder else name.rstrip("/")


def _turn_on(home: Home, url: str, token: str, sharing: Sharing, allow_http: bool, as_json: bool) -> None:
    former = _former_settings(home)
    if former and former.url == url and not token.strip():
        token = former.token
    settings = Settings(url, checked_token(token), sharing, allow_http)
    home.create()
    owner, outage = asyncio.run(_check(settings, home_id(own_key(home))))
    write_settings(home, settings)
    is_running = _reload(home)
    notes = []
    if outage:
        notes.append(f"The token could not be checked: {outage}. The board keeps trying.")
    if not is_running:
        notes.append("The board is not running. It begins when you start it.")
    if former and former.url != url:
        notes.append(f"{former.url} keeps what it has, and gets no more.")
    if is_running:
        notes += _unknown_projects(home, sharing.projects)
    if as_json:
        status = ForwardingStatus(url, sharing.share, sharing.projects, is_running, owner, is_checking=True)
        echo_json(msgspec.to_builtins(msgspec.structs.replace(status, failure=outage)))
    else:
        click.echo(plain_line(f"Forwarding {sharing} to {url}" + (f" as {owner}." if owner else ".")))
    for note in notes:
        click.echo(plain_line(note), err=as_json)


def _former_settings(home: Home) -> Settings | None:
    with contextlib.suppress(ValueError):
        return read_settings(home)
    return None


async def _check(settings: Settings, own_id: str) -> tuple[str | None, str | None]:
    """The token's name at the receiver, or else why that could not be learned for now."""
    from board.forward.link import Link, LinkFailure

    link = Link(settings, own_id)
    try:
        return link.quoted((await link.holdings()).owner), None
    except LinkFailure as failure:
        if failure.mend:
            raise click.ClickException(f"cannot forward to {settings.url}: {failure}. {failure.mend}") from None
        return None, str(failure)
    finally:
        await link.close()


def _unknown_projects(home: Home, names: tuple[str, ...]) -> list[str]:
    with _own_board(home) as api:
        unknown = [name for name in names if not api.get("/api/sessions", project=name, limit=1)["sessions"]]
    return [f"No session is in the project {name!r} so far." for name in unknown]


def _turn_off(home: Home, as_json: bool) -> None:
    former = _former_settings(home)
    home.forwarding.unlink(missing_ok=True)
    _reload(home)
    if as_json or former is None:
        _report(None, as_json)
    else:
        click.echo(f"Stopped forwarding to {former.url}, which keeps what it has.")


def _reload(home: Home) -> bool:
    """Returns whether this home's daemon is running."""
    if url := running_url(home):
        Api(url, home).call("POST", _RELOAD)
    return url is not None


@contextlib.contextmanager
def _own_board(home: Home) -> Iterator[Api]:
    """BOARD_URL is not heeded, since on a machine that forwards it may well name the other board."""
    if url := running_url(home):
        yield Api(url, home)
        return
    from board.cli.offline import offline_board

    with offline_board(home) as api:
        yield api


def _status(home: Home) -> ForwardingStatus | None:
    if read_settings(home) is None:
        return None
    deadline = time.monotonic() + _WAIT_FOR_CHECK_SECONDS
    with _own_board(home) as api:
        while True:
            status = msgspec.convert(api.call("POST", _RELOAD), ForwardingStatus | None)
            if not (status and status.is_checking) or status.failure or time.monotonic() > deadline:
                return status
            time.sleep(0.05)


def _report(status: ForwardingStatus | None, as_json: bool) -> None:
    if as_json:
        echo_json(msgspec.to_builtins(status))
    elif status is None:
        click.echo("Nothing is forwarded. `board forward URL` begins.")
    for finding in findings_of(status) if status and not as_json else ():
        click.echo(plain_line(f"{finding.text} {finding.mend or ''}"))


def _preview(home: Home, sharing: Sharing) -> None:
    after, sessions = "", set[str]()
    with _own_board(home) as api:
        api.timeout = None
        is_whole = not api.is_offline and api.get("/healthz")["caughtUp"]
        while page := api.download(_PREVIEW, share=sharing.share, project=sharing.projects, after=after):
            sys.stdout.buffer.write(page)
            named = [msgspec.json.decode(line, type=_Named).session for line in page.split(b"\n")[:-1]]
            sessions.update(filter(None, named))
            if not (after := named[-1]):
                break
    sys.stdout.buffer.flush()
    note = f"Nothing was sent. Forwarding {sharing} would send {counted(len(sessions), 'session')}."
    if not is_whole:
        state = "not running" if api.is_offline else "still catching up"
        note += f" The board is {state}, so transcripts that it has yet to read are missing."
    click.echo(plain_line(note), err=True)


class _Named(msgspec.Struct):
    session: str = ""
