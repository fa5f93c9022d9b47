"""Replaces a file that another program may be reading, and keeps the file's links, owner and mode."""

import os
import stat
import tempfile
from pathlib import Path


def is_read_only(path: Path) -> bool:
    """Also checks the mode bits, because a rename, or a write by root, would succeed in spite of them."""
    target = path.resolve()
    nearest = next(place for place in (target, *target.parents) if place.exists())
    return not (os.access(nearest, os.W_OK) and nearest.stat().st_mode & 0o222)


def write_whole(path: Path, content: bytes, *, mode: int | None = None) -> None:
    """Writes through any link, keeping the owner, and the mode unless one is given. A new file is owner-only."""
    target = path.resolve()
    before = target.stat() if target.exists() else None
    if before and (before.st_nlink > 1 or not os.access(target.parent, os.W_OK)):
        target.write_bytes(content)  # a rename would break a hard link, or is not allowed
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if before:
            made = os.stat(temporary)
            if (made.st_uid, made.st_gid) != (before.st_uid, before.st_gid):
                os.chown(temporary, before.st_uid, before.st_gid)
            os.chmod(temporary, stat.S_IMODE(before.st_mode))
        if mode is not None:
            os.chmod(temporary, mode)
        os.replace(temporary, target)
    finally:
        Path(temporary).unlink(missing_ok=True)
