import asyncio
import os
from pathlib import Path

import pytest

from board.system.workers import Workers

AUTOGROUP = Path("/proc/self/autogroup")


@pytest.mark.skipif(not AUTOGROUP.exists(), reason="only Linux groups processes by session")
def test_a_worker_yields_the_processor_to_other_sessions_too():
    async def priorities():
        worker = Workers()
        try:
            while not (await worker.run(Path.read_text, AUTOGROUP)).endswith("nice 10\n"):
                await asyncio.sleep(0.1)
            return await worker.run(os.nice, 0)
        finally:
            worker.close()

    own_group = AUTOGROUP.read_text()
    assert asyncio.run(asyncio.wait_for(priorities(), 30)) == min(19, os.nice(0) + 10)
    assert AUTOGROUP.read_text() == own_group
