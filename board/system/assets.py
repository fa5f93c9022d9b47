"""Finds the folders of packaged files: `static`, `templates` and the sample `sessions`."""

from pathlib import Path


def asset_folder(name: str) -> Path:
    """A wheel has the folder inside the package. A checkout, and so an editable install, has it beside the package."""
    package = Path(__file__).parents[1]
    if not package.is_dir():
        raise RuntimeError("the board cannot run from a zip file: install it with pip")
    return package / name if (package / name).is_dir() else package.parent / name
