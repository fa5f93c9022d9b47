"""Replacing a file that someone else owns and may be reading, without changing what kind of file it is."""

import os
import stat
import tempfile
from pathlib import Path


def is_read_only(path: Path) -> bool:
    """Whether it cannot be written, or is marked so: renaming over it, or being root, would get round the mark."""
    target = path.resolve()
    nearest = next(place for place in (target, *target.parents) if place.exists())
    return not (os.access(nearest, os.W_OK) and nearest.stat().st_mode & 0o222)


def write_whole(path: Path, content: bytes) -> None:
    """Write through any link, keeping the mode and owner. A new file is owner-only."""
    target = path.resolve()
    before = target.stat() if target.exists() else None
    if before and (before.st_nlink > 1 or not os.access(target.parent, os.W_OK)):
        target.write_bytes(content)  # a rename would part it from its other names, or is not allowed
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    descriptor, unfinished = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if before:
            made = os.stat(unfinished)
            if (made.st_uid, made.st_gid) != (before.st_uid, before.st_gid):
                os.chown(unfinished, before.st_uid, before.st_gid)
            os.chmod(unfinished, stat.S_IMODE(before.st_mode))
        os.replace(unfinished, target)
    finally:
        Path(unfinished).unlink(missing_ok=True)
