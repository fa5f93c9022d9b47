"""`board mcp`."""

import sys

import click

from board.cli.options import home_option
from board.system.home import Home


@click.command()
@home_option
def mcp(home: Home) -> None:
    """Answer an agent's questions about sessions, as a read-only MCP server on standard input and output."""
    import asyncio

    from board.cli.mcp.server import serve

    if sys.stdin.isatty():
        click.echo("An agent starts this itself, once you run `board connect NAME --mcp`. Ctrl-D stops it.", err=True)
    try:
        asyncio.run(serve(home))
    except* (KeyboardInterrupt, BrokenPipeError):
        pass  # the person or the agent has gone
