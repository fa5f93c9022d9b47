"""`board connect` and `board disconnect`."""

import difflib
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import click

from board.agents.shared.hook_settings import Version
from board.cli import connect_mcp, connect_status_line
from board.cli.locating import LOCAL_HOSTS, board_url
from board.cli.options import home_option
from board.install.connect.agent_cli import CLIS, SCOPES, AgentCli, FilesCli, Scope, SettingsCli
from board.install.connect.changes import Change, SettingsError, adding, has_approvals, is_connected, removing
from board.install.connect.health import obstacles
from board.install.connect.hook_copy import HookCopy
from board.install.connect.mcp_server import MCP_CLIS, McpCli
from board.install.connect.own_files import OwnFiles
from board.model.finding import Finding
from board.system.home import Home
from board.system.lock import running_url

Cli = TypeVar("Cli")

_WITH_APPROVALS = [cli for cli in CLIS.values() if isinstance(cli, SettingsCli) and cli.hooks.approval]
_APPROVAL_TITLES = " and ".join(cli.title for cli in _WITH_APPROVALS)

name_argument = click.argument("name", required=False, type=click.Choice([*CLIS | MCP_CLIS]), metavar="[NAME]")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the change and make none.")


@click.command()
@name_argument
@click.option(
    "--scope", type=click.Choice(SCOPES), default="user", show_default=True, help="Every project, or only this folder."
)
@click.option(
    "--approvals/--no-approvals",
    default=None,
    help=f"Let the board's owner answer {_APPROVAL_TITLES}'s permission prompts there too."
    "  [default: as it is, else off]",
)
@connect_status_line.option
@connect_mcp.option
@dry_run_option
@home_option
def connect(
    name: str | None,
    scope: Scope,
    approvals: bool | None,
    status_line: bool | None,
    mcp: bool | None,
    dry_run: bool,
    home: Home,
) -> None:
    """Add the board's hooks to the agent CLI NAME, or to each that is installed."""
    chosen = [cli for cli in CLIS.values() if (cli.name == name if name else cli.is_installed())]
    with_servers = connect_mcp.choose(name, mcp)
    if not (chosen or with_servers):
        raise click.ClickException(f"No agent CLI was found. To connect one anyway, name it: {', '.join(CLIS)}.")
    if approvals and not any(cli in _WITH_APPROVALS for cli in chosen):
        example = f"board connect {_WITH_APPROVALS[0].name} --approvals"
        raise click.ClickException(f"--approvals is for {_APPROVAL_TITLES} alone: run `{example}`.")
    if status_line:
        connect_status_line.check_choice(chosen, scope)
    url = board_url(home)
    if not re.fullmatch(r"https?://(\[[\da-f:.]+\]|[\w.-]+)(:\d{1,5})?(/[!-~]*)?", url, re.ASCII | re.IGNORECASE):
        raise click.ClickException("BOARD_URL must be like http://host:port, and BOARD_PORT a number.")
    with ThreadPoolExecutor(len(CLIS)) as pool:  # a CLI may take a second to give its version
        versions = {cli.name: pool.submit(cli.version) for cli in chosen if isinstance(cli, SettingsCli)}

    def connect_one(cli: AgentCli | McpCli) -> None:
        if isinstance(cli, McpCli):
            if not mcp:
                connect_mcp.disconnect(cli, scope, home, dry_run, _apply_or_show)
            elif path := connect_mcp.connect(cli, scope, home, dry_run, _apply_or_show, is_named=bool(name)):
                _warn_if_git_would_add(scope, path)
        elif isinstance(cli, SettingsCli):
            _connect(cli, versions[cli.name].result(), scope, HookCopy(home), url, approvals, dry_run)
            connect_status_line.connect(cli, scope, status_line, home, dry_run, _apply_or_show)
        elif scope == "user" or cli.hooks.project_folder:
            _connect_files(cli, scope, HookCopy(home), url, dry_run)
        elif name:
            raise SettingsError(f"{cli.title} loads no hooks from a project. Run `board connect {cli.name}`.")
        else:
            click.echo(f"{cli.title}: skipped, since it loads no hooks from a project")

    _for_each([*chosen, *with_servers], connect_one)
    for advice in _next_steps(home, url) if chosen else ():
        click.echo(advice)


def _next_steps(home: Home, url: str) -> Iterator[str]:
    if running_url(home):
        yield "`board open` opens the page, signed in as its owner."
    elif urlsplit(url).hostname in LOCAL_HOSTS:
        yield (
            f"No board is running on {home.root}. Hooks keep their events until you start it with `board`, "
            "and then `board open` opens the page. If you serve on another port, connect again."
        )


@click.command()
@name_argument
@click.option("--scope", type=click.Choice(SCOPES), help="Only this scope. [default: both]")
@dry_run_option
@home_option
def disconnect(name: str | None, scope: Scope | None, dry_run: bool, home: Home) -> None:
    """Take the board's hooks and MCP server out of the agent CLI NAME, or out of all."""
    # The server was added last, so it goes first. A file that holds both then comes back exactly as it was.
    known: list[AgentCli | McpCli] = [*MCP_CLIS.values(), *CLIS.values()]
    chosen = [cli for cli in known if name in (None, cli.name)]

    def disconnect_one(cli: AgentCli | McpCli) -> None:
        if isinstance(cli, McpCli):
            connect_mcp.disconnect(cli, scope, home, dry_run, _apply_or_show)
            return
        for each in [scope] if scope else cli.scopes():
            if isinstance(cli, SettingsCli):
                connect_status_line.disconnect(cli, each, home, dry_run, _apply_or_show)
                _disconnect(cli, each, home, dry_run)
            elif each == "user" or cli.hooks.project_folder:
                _disconnect_files(cli, each, dry_run)

    _for_each(chosen, disconnect_one)


def _for_each(clis: Iterable[Cli], action: Callable[[Cli], None]) -> None:
    """Reports failures at the end, so that one CLI's bad file does not hold up the others."""
    failures = []
    for cli in clis:
        try:
            action(cli)
        except BrokenPipeError:
            raise  # the reader of the output has gone, which is no fault of a settings file
        except (SettingsError, OSError) as error:
            failures.append(str(error))
    if failures:
        raise click.ClickException(" ".join(failures))


def _connected_twice(cli: AgentCli, place: Path, scope: Scope) -> SettingsError:
    return SettingsError(
        f"{cli.title} is connected in {place}, and would send each event twice. "
        f"First run `board disconnect {cli.name} --scope {scope}`."
    )


def _connect(
    cli: SettingsCli,
    version: Version | None,
    scope: Scope,
    copy: HookCopy,
    url: str,
    approvals: bool | None,
    dry_run: bool,
) -> None:
    for other in cli.scopes():
        if (
            not cli.hooks.merges_scopes
            and cli.settings_path(other) != cli.settings_path(scope)
            and is_connected(cli.settings_path(other))
        ):
            raise _connected_twice(cli, cli.settings_path(other), other)
    approval = cli.approval_event()
    asks = approval and (has_approvals(cli.settings_path(scope)) if approvals is None else approvals)
    handlers = cli.handlers(copy.command(cli.name), version, copy.asking_command(cli.name) if asks else None)
    if not handlers:
        raise SettingsError(f"This release of {cli.title} is too old for the board's hooks. Update it.")
    if approvals and approval and approval.name not in handlers:
        release = ".".join(map(str, approval.since)).removesuffix(".0")
        raise SettingsError(f"--approvals needs {cli.title} {release} or later, with `{cli.name}` on PATH to show it.")
    change = adding(cli.settings_path(scope), handlers, comments=cli.hooks.allows_comments)
    if not dry_run:
        copy.install(url)
    if change.is_needed:
        verb = "would set" if dry_run else "set"
        _apply_or_show(
            change, copy.home, dry_run, f"{cli.title}: {verb} hooks for {len(handlers)} events in {change.path}"
        )
    else:
        click.echo(f"{cli.title}: already connected in {change.path}")
    click.echo(f"  The hook {'would be' if dry_run else 'is'} {copy.script}, and posts to {url}")
    if asks and approval and approval.name in handlers:
        click.echo("  Its permission prompts can also be answered on the board, once `board open` has signed you in.")
    elif approval and approvals is None:
        click.echo(f"  To answer its permission prompts on the board too, run `board connect {cli.name} --approvals`.")
    if version is None:
        click.echo(f"  `{cli.name} --version` gave no version, so only long-known events are used.")
        click.echo(f"  For exact status, connect again with `{cli.name}` on PATH.")
    _advise(cli, scope, change.path, list(obstacles(cli, change.path)), has_changed=change.is_needed, dry_run=dry_run)


def _connect_files(cli: FilesCli, scope: Scope, copy: HookCopy, url: str, dry_run: bool) -> None:
    folder, wanted = cli.folder(scope), copy.own_files(cli)
    for other in cli.scopes():
        if cli.folder(other) != folder and OwnFiles.read(cli.folder(other)).intact:
            raise _connected_twice(cli, cli.folder(other), other)
    present = OwnFiles.read(folder)
    changes, taken = present.changes(wanted), present.in_the_way(wanted)
    if not dry_run:
        copy.install(url)
    if len(taken) == len(wanted):
        raise SettingsError(f"{' '.join(map(present.why_left, taken))} To connect {cli.title}, move that away.")
    if not dry_run:
        present.apply(changes, executable=cli.hooks.executable)
    if changes:
        _show_files(f"{cli.title}: {'would set' if dry_run else 'set'} the board's hooks in {folder}", changes, dry_run)
    else:
        click.echo(f"{cli.title}: already connected in {folder}")
    click.echo(f"  The hook {'would be' if dry_run else 'is'} {copy.script}, and posts to {url}")
    for name in taken:
        click.echo(f"  {present.why_left(name)} The board may miss what its own {name} would report.")
    problems = list(cli.hooks.find_obstacles(folder)) if cli.hooks.find_obstacles else []
    path = next(folder / name for name in wanted if name not in taken)
    _advise(cli, scope, path, problems, has_changed=bool(changes), dry_run=dry_run)


def _advise(
    cli: AgentCli, scope: Scope, path: Path, problems: list[Finding], *, has_changed: bool, dry_run: bool
) -> None:
    _warn_if_git_would_add(scope, path)
    for problem in problems:
        click.echo(f"  {problem.text} {problem.mend}")
    if cli.hooks.advice_after_change and has_changed and not problems:
        click.echo(f"  {cli.hooks.advice_after_change}")
    elif has_changed and not dry_run:
        click.echo("  Sessions that are open now may need a restart.")


def _disconnect(cli: SettingsCli, scope: Scope, home: Home, dry_run: bool) -> None:
    change = removing(cli.settings_path(scope), home)
    if change.is_needed:
        verb = "would remove" if dry_run else "removed"
        _apply_or_show(change, home, dry_run, f"{cli.title}: {verb} the board's hooks from {change.path}")
    else:
        click.echo(f"{cli.title}: not connected in {change.path}")


def _disconnect_files(cli: FilesCli, scope: Scope, dry_run: bool) -> None:
    present = OwnFiles.read(cli.folder(scope))
    if changes := present.changes({}):
        if not dry_run:
            present.apply(changes)
        verb = "would remove" if dry_run else "removed"
        _show_files(f"{cli.title}: {verb} the board's hooks from {present.folder}", changes, dry_run)
    elif not present.edited:
        click.echo(f"{cli.title}: not connected in {present.folder}")
    for name in present.edited:
        click.echo(f"{cli.title}: {present.why_left(name)} Delete it if you no longer need it.")


def _show_files(headline: str, changes: list[Change], dry_run: bool) -> None:
    click.echo(f"{headline}: {', '.join(change.path.name for change in changes)}")
    for change in changes if dry_run else []:
        _show_diff(change)


def _apply_or_show(change: Change, home: Home, dry_run: bool, headline: str) -> None:
    backup = None if dry_run else change.apply(home)
    click.echo(headline)
    if backup:
        click.echo(f"  The file as it was: {backup}")
    if dry_run:
        _show_diff(change)


def _show_diff(change: Change) -> None:
    before, after = ((text or "").splitlines() for text in (change.before, change.after))
    click.echo("\n".join(difflib.unified_diff(before, after, str(change.path), str(change.path), n=1, lineterm="")))


def _warn_if_git_would_add(scope: Scope, path: Path) -> None:
    if scope == "project" and _git_would_add(path):
        click.echo(f"  Git does not ignore {path.name}, which names paths of this machine. Do not commit it.")


def _git_would_add(path: Path) -> bool:
    try:
        # Git exits with 0 if the file is ignored, 1 if it is not, and 128 outside a repository.
        return subprocess.run(["git", "check-ignore", "-q", path], capture_output=True).returncode == 1
    except OSError:
        return False
