"""A limit on how much more memory this process may take, for a worker that decodes what anyone may have sent."""

import contextlib
import sys
from collections.abc import Iterator

import psutil


@contextlib.contextmanager
def memory_limited(more_bytes: int) -> Iterator[None]:
    """Past the limit, an allocation fails with MemoryError. Only Linux enforces such a limit."""
    if sys.platform != "linux":
        yield
        return
    process = psutil.Process()
    soft, hard = process.rlimit(psutil.RLIMIT_AS)
    wanted = process.memory_info().vms + more_bytes
    process.rlimit(psutil.RLIMIT_AS, (wanted if soft == psutil.RLIM_INFINITY else min(soft, wanted), hard))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_AS, (soft, hard))
