"""Finds `static/`, `templates/` and the sample `sessions/`: inside an installed package, beside a checkout's."""

from pathlib import Path


def asset_folder(name: str) -> Path:
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name
