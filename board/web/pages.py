"""The pages."""

from starlette.routing import BaseRoute

from board.daemon import Daemon


def routes(daemon: Daemon) -> list[BaseRoute]:
    return []
