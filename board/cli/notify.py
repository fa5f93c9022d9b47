"""`board notify test`."""

import asyncio
import secrets
from collections.abc import Sequence

import click

from board.cli.options import home_option, json_option
from board.cli.terminal import echo_json
from board.notify.messages import Message
from board.notify.targets import NotSent, Target, board_address, sending_to, targets_of
from board.system.config import ConfigError, load_config
from board.system.home import Home
from board.system.notify_settings import Notify


@click.group()
def notify() -> None:
    """Try the targets that the board notifies."""


@notify.command()
@json_option
@home_option
def test(home: Home, as_json: bool) -> None:
    """Send a message to each [[notify]] in config.toml, and say how that went. Exits 1 if any fails."""
    try:
        config = load_config(home.config)
    except ConfigError as error:
        raise click.ClickException(str(error)) from None
    if not config.notify:
        raise click.ClickException(f"{home.config} has no [[notify]]: add one, with a line such as desktop = true")
    link = f"{board_address(home, config)}/"
    message = Message(f"msg_{secrets.token_hex(12)}", "test", "Test", "The board's notifications reach you here.", link)
    results = try_targets(config.notify, message)
    if as_json:
        echo_json({"targets": [{"name": one.name, "ok": not failure, "detail": failure} for one, failure in results]})
    for target, failure in [] if as_json else results:
        word = click.style("failed", fg="red") if failure else click.style("sent  ", fg="green")
        click.echo(f"{word}  {target.name}" + (f": {failure}." if failure else ""))
    raise SystemExit(any(failure for _, failure in results))


def try_targets(settings: Sequence[Notify], message: Message | None) -> list[tuple[Target, str | None]]:
    """Each target, and why it failed if it did. With no message, only its URL or program is checked."""

    async def attempt(target: Target) -> tuple[Target, str | None]:
        try:
            async with sending_to(target) as send:
                if message:
                    await send(message)
        except NotSent as failure:
            return target, str(failure)
        return target, None

    async def attempt_all() -> list[tuple[Target, str | None]]:
        return await asyncio.gather(*map(attempt, targets_of(settings)))

    return asyncio.run(attempt_all())
