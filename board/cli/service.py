"""`board service`."""

import shlex
import subprocess
import sys
import time
from collections.abc import Sequence

import click

from board.cli.options import home_option
from board.install.files import write_whole
from board.install.service import Call, Service, service_for
from board.system.home import DEFAULT_PORT, Home
from board.system.lock import running_url

_WAIT_SECONDS = 30.0  # launchd gives a service 20 seconds to stop
_POLL_SECONDS = 0.2

dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would be done, and do nothing.")


@click.group()
def service() -> None:
    """Start the board at login, through systemd or launchd."""


@service.command()
@home_option
@click.option("--host", help="The address to listen on, as for `board serve`.")
@click.option(
    "--port", type=click.IntRange(1, 65535), envvar="BOARD_PORT", help=f"[default: $BOARD_PORT, else {DEFAULT_PORT}]"
)
@click.option("--require-token", is_flag=True, help="As for `board serve`.")
@dry_run_option
def install(home: Home, host: str | None, port: int | None, require_token: bool, dry_run: bool) -> None:
    """Start the board now and at each login. Run it again to change the service."""
    flags = [f"--{name}={value}" for name, value in (("host", host), ("port", port)) if value]
    plan = _plan(home, flags + ["--require-token"] * require_token)
    if dry_run:
        click.echo(f"Would write {plan.path}:\n\n{plan.content.decode()}")
        return _show(plan.start)
    is_new, running = not plan.path.exists(), running_url(home)
    try:
        before = None if is_new else plan.path.read_bytes()
        home.create()
        write_whole(plan.path, plan.content)
    except OSError as error:
        raise click.ClickException(f"cannot write {error.filename or plan.path}: {error.strerror}") from None
    try:
        _run_all(plan.start)
    except click.ClickException as error:
        plan.path.unlink() if before is None else write_whole(plan.path, before)
        if before is None:
            raise
        advice = "The service's file is as it was, but the board may be stopped. Run this command again."
        raise click.ClickException(f"{error.message}\n{advice}") from None
    click.echo(f"The board now starts at login, from {plan.path}. Its messages go to {plan.logs}.")
    if is_new and running:
        click.echo(f"A board already runs on this home, at {running}. The service takes over once you stop it.")
    return None


@service.command()
@dry_run_option
def uninstall(dry_run: bool) -> None:
    """Stop the service and remove it. The board's files stay."""
    plan = _plan(Home.locate(), ())
    if not plan.path.exists():
        click.echo(f"No service is installed: there is no {plan.path}.")
    elif dry_run:
        _show(plan.stop)
        click.echo(f"Would remove {plan.path}")
        _show(plan.clean_up)
    else:
        _run_all(plan.stop)
        try:
            plan.path.unlink()
        except OSError as error:
            raise click.ClickException(f"cannot remove {plan.path}: {error.strerror}") from None
        _run_all(plan.clean_up)
        click.echo(f"Stopped the service and removed {plan.path}.")


def _plan(home: Home, flags: Sequence[str]) -> Service:
    try:
        return service_for(sys.platform, home, flags)
    except ValueError as error:
        raise click.ClickException(str(error)) from None


def _show(calls: Sequence[Call]) -> None:
    for call in calls:
        click.echo(f"Would run {shlex.join(call.words)}" + (f", until it {call.until}" if call.until else ""))


def _run_all(calls: Sequence[Call]) -> None:
    for call in calls:
        deadline = time.monotonic() + _WAIT_SECONDS
        done = _run(call.words)
        while call.until and (done.returncode == 0) != (call.until == "succeeds"):
            if time.monotonic() > deadline:
                raise click.ClickException(call.failure)
            time.sleep(_POLL_SECONDS)
            done = _run(call.words)
        if done.returncode != 0 and not (call.may_fail or call.until):
            cause = done.stderr.decode(errors="replace").strip() or f"exit code {done.returncode}"
            raise click.ClickException(f"`{shlex.join(call.words)}` failed: {cause}")


def _run(words: Sequence[str]) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except FileNotFoundError:
        raise click.ClickException(f"{words[0]} is not on PATH, so this system cannot run the service") from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise click.ClickException(f"`{shlex.join(words)}` failed: {error}") from None
