import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from board.system.fork_server import NUMBER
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


@pytest.fixture(autouse=True)
def few_tries(monkeypatch):
    monkeypatch.setattr("board.system.workers._PAUSES", (0, 0, 0.2))


def test_a_job_runs_although_every_idle_worker_was_killed():
    async def run():
        with contextlib.closing(Workers()) as workers:
            workers._places = asyncio.Semaphore(3)
            for pid in set(await asyncio.gather(*(workers.run(os.getpid) for _ in range(3)))):
                os.kill(pid, signal.SIGKILL)
            return await workers.run(abs, -1)

    assert asyncio.run(run()) == 1


def test_a_job_that_kills_its_worker_fails_alone():
    async def run():
        workers = Workers()
        try:
            with pytest.raises(WorkerDied, match="killed or crashed 3 times"):
                await workers.run(os._exit, 1)
            return await workers.run(abs, -1)
        finally:
            workers.close()

    assert asyncio.run(run()) == 1


def test_idle_workers_exit_and_leave_no_process(monkeypatch):
    monkeypatch.setattr("board.system.workers._IDLE_SECONDS", 0)

    async def run():
        workers = Workers()
        pids = await asyncio.gather(workers.run(os.getpid), workers.run(os.getpid), workers.run(os.getppid))
        while any(map(is_alive, pids)):
            await asyncio.sleep(0.02)
        return pids

    assert os.getpid() not in asyncio.run(asyncio.wait_for(run(), 30))


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def test_a_job_gives_its_exception_or_a_large_result():
    async def run():
        with contextlib.closing(Workers()) as workers:
            with pytest.raises(FileNotFoundError, match="In the worker"):
                await workers.run(os.stat, "/no/such/file")
            return await workers.run(bytes.upper, b"ab" * 2_000_000)

    assert asyncio.run(run()) == b"AB" * 2_000_000


def test_jobs_go_on_after_the_fork_server_is_killed():
    async def run():
        with contextlib.closing(Workers()) as workers:
            os.kill(server := await workers.run(os.getppid), signal.SIGKILL)
            await workers.run(time.sleep, 0.2)
            return server, await workers.run(os.getppid)

    killed, new = asyncio.run(run())
    assert new not in (killed, 1)


def test_a_cancelled_job_is_killed(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")

    async def run():
        with contextlib.closing(Workers()) as workers:
            job = asyncio.create_task(workers.run(pipe.read_bytes))
            with await asyncio.to_thread(pipe.open, "wb", 0) as writer:
                job.cancel()
                await asyncio.wait([job])
                eventually(lambda: is_unread(writer))

    def is_unread(writer):
        try:
            return not writer.write(b"x")
        except BrokenPipeError:
            return True

    asyncio.run(run())


def die_while_sending():
    [connection] = (one.fd for one in psutil.Process().net_connections("unix") if one.fd > 2)
    os.write(connection, NUMBER.pack(1 << 20) + b"half")
    os._exit(1)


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


KILLED_DURING_A_JOB = """
import asyncio, os, time
from board.system.workers import Workers

async def run():
    workers = Workers()
    print(await workers.run(os.getpid), await workers.run(os.getppid), flush=True)
    asyncio.get_running_loop().call_later(0.1, os.kill, os.getpid(), 9)
    await workers.run(time.sleep, 60)

asyncio.run(run())
"""


def test_a_busy_worker_and_its_server_exit_with_a_daemon_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", KILLED_DURING_A_JOB], stdout=subprocess.PIPE) as daemon:
        worker, server = map(int, daemon.stdout.readline().split())
    eventually(lambda: (is_alive(worker), is_alive(server)), (False, False))
