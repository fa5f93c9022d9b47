"""Prepares the workers' fork server for a first import, on a core that would be idle while the daemon starts."""

import contextlib
import importlib
import os
import sys
from importlib.util import find_spec, module_from_spec
from pathlib import Path

from board.model import regexes
from board.model.masking import Masker
from board.store.price_file import PriceFiles
from board.system.home import Home

_WORKERS_MODULES = ("board.receivers.tail.reader", "board.store.search_shard")


def warm_up(root: str) -> None:
    """Takes the board's home. The jobs would do all of this themselves, only later."""
    _make_price_tables(Home(Path(root)))
    for module in _WORKERS_MODULES:
        importlib.import_module(module)
    importlib.import_module("board.agents.catalog").default_agent()
    regexes.compile_all()
    Masker().compile_rules()


def _make_price_tables(home: Home) -> None:
    """A child makes them, so that the workers do not inherit the library."""
    if os.fork() == 0:
        try:
            # The package's own `__init__` only adds a downloader, whose HTTP client is a fifth of the import's time.
            if library := find_spec("genai_prices"):
                sys.modules.setdefault(library.name, module_from_spec(library))
            with contextlib.suppress(OSError):
                home.create()
                home.cache.mkdir(mode=0o700, exist_ok=True)
                PriceFiles.of(home).prepare_tables()
        finally:
            os._exit(0)
