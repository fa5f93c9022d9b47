"""`board doctor`."""

import contextlib
from collections.abc import Iterator

import click

from board import __version__
from board.agents.catalog import AGENTS
from board.cli.api import Unreachable
from board.cli.locating import board_api, board_or_files
from board.cli.options import home_option, json_option
from board.cli.terminal import echo_json, plain_line
from board.client.destination import other_boards
from board.install.connect.health import connections
from board.install.connect.mcp_server import mcp_findings
from board.model.finding import Finding
from board.receivers.driven.config import load_checked_config
from board.store.losses import cannot_write, loss_findings, read_losses
from board.system.config import ConfigError, load_config
from board.system.home import Home
from board.system.lock import running_url
from board.system.writable import write_fault

_COLOURS = {"ok": "green", "note": "blue", "problem": "red"}


@click.command()
@click.option("--acknowledge", is_flag=True, help="First clear the report of events that a full disk lost.")
@json_option
@home_option
def doctor(home: Home, acknowledge: bool, as_json: bool) -> None:
    """Say what is followed and connected, what was skipped and why, and how to mend it. Exits 1 on a problem."""
    if acknowledge:
        with board_or_files(home) as api:
            api.call("POST", "/ui/acknowledge-losses")
    findings = [*_configuration(home), *_price_list(home), *_daemon(home), *_hooks(home), *mcp_findings(home)]
    findings += _spool(home)
    if as_json:
        echo_json({"findings": [finding._asdict() for finding in findings]})
    for finding in [] if as_json else findings:
        click.echo(f"{click.style(f'{finding.level:8}', fg=_COLOURS[finding.level])} {plain_line(finding.text)}")
        if finding.mend:
            click.echo(f"{'':8} {plain_line(finding.mend)}")
    raise SystemExit(any(finding.level == "problem" for finding in findings))


def _configuration(home: Home) -> Iterator[Finding]:
    try:
        if not load_checked_config(home.config).masking.enabled:
            yield Finding("note", "Secrets are not masked.", f"Remove masking.enabled from {home.config}.")
    except ConfigError as error:
        yield Finding("problem", str(error), "The board will not start until this is mended.")


def _price_list(home: Home) -> Iterator[Finding]:
    try:
        if home.price_list.exists():
            from board.model.price_library import parse_list

            parse_list(home.price_list.read_bytes())
    except (OSError, ValueError) as error:
        yield Finding("problem", f"{home.price_list} is not used: {error}.", "Run `board prices update`, or delete it.")


def _daemon(home: Home) -> Iterator[Finding]:
    api = board_api(home)
    try:
        version = api.get("/healthz").get("version")
        findings = [Finding(**finding) for finding in api.get("/api/doctor")["findings"]]
    except Unreachable:
        elsewhere = running_url(home)
        mend = f"This home's board is at {elsewhere}: set BOARD_URL to that." if elsewhere else "Start it with `board`."
        yield Finding("problem", f"No board answers at {api.url}.", mend)
        yield from _storage(home)
        yield from _notification_targets(home)
        yield from _forwarding(home)
        for source in AGENTS:
            for folder in source.files.folders():
                yield Finding("note", f"Once started, it follows {source.title} in {folder}.")
    except click.ClickException as error:
        yield Finding("problem", error.message)
    else:
        yield Finding("ok", f"The board runs at {api.url}.")
        if version != __version__:
            yield Finding("note", f"It is version {version}, and this command is {__version__}.", "Restart the board.")
        yield from findings


def _storage(home: Home) -> Iterator[Finding]:
    """For a daemon that is down."""
    if home.sessions.is_dir() and (fault := write_fault(home)):
        yield cannot_write(home, fault)
    yield from loss_findings(home, read_losses(home), is_settled=False)


def _notification_targets(home: Home) -> Iterator[Finding]:
    """For a daemon that is down. One that runs reports on its targets itself."""
    with contextlib.suppress(ConfigError):
        if settings := load_config(home.config).notify:
            from board.cli.notify import try_targets

            for target, failure in try_targets(settings, None):
                if failure:
                    yield Finding("problem", f"{target.name} cannot be used: {failure}.", f"Mend it in {home.config}.")


def _forwarding(home: Home) -> Iterator[Finding]:
    """For a daemon that is down."""
    if home.forwarding.exists():
        from board.forward.settings import read_settings

        try:
            if settings := read_settings(home):
                yield Finding("note", f"Once started, it forwards {settings.sharing} to {settings.url}.")
        except ValueError as error:
            yield Finding("problem", f"Nothing is forwarded: {error}.", "Run `board forward URL` again.")


def _hooks(home: Home) -> Iterator[Finding]:
    known = connections(home)
    connected = {connection.cli for connection in known if connection.connected}
    for connection in known:
        if connection.connected:
            yield Finding("ok", f"{connection.title}'s hooks are connected in {connection.settings}.")
        elif connection.installed and connection.scope == "user" and connection.cli not in connected:
            mend = f"For exact status, run `board connect {connection.cli}`."
            yield Finding("note", f"{connection.title}'s hooks are not connected.", mend)
        yield from connection.findings


def _spool(home: Home) -> Iterator[Finding]:
    if waiting := len([*home.spool.glob("*.hook"), *home.spool.glob("*.events")]):
        yield Finding("note", f"{waiting:,} deliveries wait in {home.spool}.", "This home's board takes them in.")
    if away := len(list(home.spool.glob("*.away"))):
        boards = ", ".join(board.url for board in other_boards(str(home.root)) if board.waiting()) or "another board"
        mend = "They go once it answers and takes the sender's BOARD_TOKEN. Delete the *.away files to give them up."
        yield Finding("note", f"{away:,} deliveries in {home.spool} wait for {boards}.", mend)
    if refused := len(list(home.spool.glob("*.refused"))):
        yield Finding("problem", f"{refused:,} files in {home.spool} could not be read.", "Delete the *.refused files.")
    dropped = home.spool / "dropped"
    if dropped.is_file():
        text = f"{dropped.stat().st_size:,} deliveries were dropped while the spool was full."
        yield Finding("problem", text, f"Transcripts fill the gap in the history. Delete {dropped} to clear this.")
