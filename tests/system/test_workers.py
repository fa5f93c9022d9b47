import asyncio
import contextlib
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from board.system.workers import WorkerDied, Workers
from tests.support import eventually

pytestmark = pytest.mark.fresh_processes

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


def die_while_sending():
    """The result pipe is the one to which this worker writes next."""
    from multiprocessing.connection import Connection

    def send_half(self, data):
        os.write(self.fileno(), (1 << 20).to_bytes(4) + b"half")
        os._exit(1)

    Connection._send_bytes = send_half


def test_a_worker_that_dies_in_the_middle_of_its_result_hangs_nothing():
    async def run():
        workers = Workers()
        with contextlib.closing(workers), pytest.raises(WorkerDied):
            await asyncio.wait_for(workers.run(die_while_sending), 30)

    asyncio.run(run())


@pytest.mark.parametrize("folder_is", ["deleted", "a Python project"])
def test_the_folder_in_which_the_board_was_started_does_not_matter(tmp_path, monkeypatch, folder_is):
    (folder := tmp_path / "start").mkdir()
    monkeypatch.chdir(folder)
    if folder_is == "deleted":
        folder.rmdir()
    else:
        (folder / "signal.py").write_text("raise SystemExit")

    async def run():
        with contextlib.closing(Workers()) as workers:
            return await workers.run(abs, -1)

    assert (asyncio.run(run()), os.environ.get("PYTHONSAFEPATH")) == (1, None)


KILLED_BEFORE_THE_FIRST_JOB = """
import asyncio, multiprocessing, multiprocessing.queues, os
from board.system.workers import Workers

def die(*_, **__):
    print(multiprocessing.active_children()[0].pid, flush=True)
    os.kill(os.getpid(), 9)

multiprocessing.queues.Queue.put = die
asyncio.run(Workers().run(abs, -1))
"""


def test_a_worker_exits_with_a_daemon_that_is_killed_before_it_sends_any_job():
    with subprocess.Popen([sys.executable, "-c", KILLED_BEFORE_THE_FIRST_JOB], stdout=subprocess.PIPE) as daemon:
        worker = psutil.Process(int(daemon.stdout.readline()))
    try:
        with contextlib.suppress(psutil.NoSuchProcess):
            eventually(worker.status, psutil.STATUS_ZOMBIE)
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            worker.kill()
