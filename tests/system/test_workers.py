import asyncio
import os
from pathlib import Path

import psutil
import pytest

from board.system.workers import WorkerDied, Workers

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


def test_a_job_that_kills_its_worker_fails_alone():
    async def run():
        workers = Workers()
        try:
            with pytest.raises(WorkerDied):
                await workers.run(os._exit, 1)
            return await workers.run(abs, -1)
        finally:
            workers.close()

    assert asyncio.run(run()) == 1


def test_idle_workers_exit(monkeypatch):
    monkeypatch.setattr("board.system.workers._IDLE_SECONDS", 0)

    async def run():
        pid = await Workers().run(os.getpid)
        while psutil.pid_exists(pid):
            await asyncio.sleep(0.02)
        return pid

    assert asyncio.run(asyncio.wait_for(run(), 30)) != os.getpid()
