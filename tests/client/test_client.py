"""The Python client, against a real board and a real spool."""

import json
import logging
import socket
import subprocess
import sys
import textwrap
import threading
import time

import pytest

from board.client import Client, sender
from tests.support import eventually

SECRET = "sk-" + "ant-" + "api03-" + "Zx9" * 12


def program(daemon, source, **variables):
    source = "from board.client import Client\n" + textwrap.dedent(source)
    options = {"env": daemon.env | variables, "cwd": daemon.user_home, "capture_output": True, "text": True}
    return subprocess.run([sys.executable, "-c", source], timeout=60, **options)


def summaries(board, session):
    return [event["summary"] for event in board.events(session)]


def spooled(home):
    return [
        json.loads(line) for path in sorted(home.glob("spool/*.events")) for line in path.read_bytes().split(b"\n")[1:]
    ]


def test_a_session_from_start_to_end(board, monkeypatch, caplog):
    with Client(board.url) as client:
        with pytest.raises(KeyError), client.session("s", name="Nell", task="45-a.md", model="claude-opus-4-8") as s:
            first = s.event("edit", "draft", file=board.home / "cart.py")
            s.event("plan", "1 of 2", id="plan")
            with s.running("test", "pytest") as step:
                with s.running("read", "conftest.py"):
                    eventually(lambda: board.row("s").get("running"), "conftest.py")
                eventually(lambda: board.row("s").get("running"), "pytest")
                step.update(ok=False, detail="1 failed")
            s.event("edit", "final", id=first)
            s.event("plan", "2 of 2", id="plan")
            s.usage(input=10, output=5, cache_read=2)
            s.event("edit", "bad", duration=-1)
            s.event("edit", "worse", duration=float("nan"))
            s.event("message", "huge", detail="word " * 8_000_000)
            with s.running("command", "make"):
                raise KeyError("total")
        s.end()
        monkeypatch.setenv("BOARD_AGENT_NAME", "Reed")
        client.session("child", parent=s)
        client.session("reed")
        assert client.flush(30)
    kept = ["final", "2 of 2", "pytest", "conftest.py", "usage", "huge", "make", "KeyError: 'total'"]
    assert summaries(board, "s") == ["Session started", *kept, "Session ended"]
    assert [event["ok"] for event in board.events("s") if "duration" in event] == [False, True, False]
    row = board.row("s")
    assert (row["label"], row["chip"], row["status"], row["host"]) == ("Nell · #45", "opus-4-8", "ended", None)
    assert row["usage"] == {"input": 10, "output": 5, "cacheRead": 2, "cacheWrite": 0}
    assert [(board.row(id)["label"], board.row(id)["parent"]) for id in ("child", "reed")] == [
        ("Agent", "s"),
        ("Reed", None),
    ]
    assert len(caplog.records) == 2 and "'duration'" in caplog.text


def test_a_step_has_the_time_of_its_start_and_ends_a_wait_within_it(board):
    with Client(board.url) as client:
        session = client.session("s")
        with session.running("test", "pytest"):
            inside = time.time()
            time.sleep(0.05)
        with session.running("command", "deploy"):
            session.event("wait", "Roll out?")
        assert client.flush(30)
    _, step, *_ = board.events("s")
    assert step["ts"] <= inside + 1e-5 < step["ts"] + step["duration"]
    assert board.row("s")["status"] == "working"


def test_exits_forks_and_threads_lose_and_double_nothing(board):
    done = program(
        board,
        """
        import atexit, multiprocessing, os, sys, threading
        parent = os.getpid()
        atexit.register(lambda: os.getpid() == parent and Client().session("late"))
        with Client().session("s") as session:
            session.event("edit", "before")
            if (pid := os.fork()) == 0:
                session.event("edit", "forked")
                sys.exit()
            os.waitpid(pid, 0)
            worker = multiprocessing.get_context("fork").Process(target=session.event, args=("edit", "worker"))
            worker.start(); worker.join()
            threads = [
                threading.Thread(target=lambda n=n: [session.event("read", f"{n}-{i}") for i in range(300)])
                for n in range(4)
            ]
            for thread in threads: thread.start()
            for thread in threads: thread.join()
        """,
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )
    assert (done.returncode, done.stderr) == (0, "")
    reads = [f"{n}-{i}" for n in range(4) for i in range(300)]
    expected = ["Session started", "before", "forked", "worker", *reads, "Session ended"]
    eventually(lambda: sorted(summaries(board, "s")), sorted(expected))
    assert board.row("s")["label"] == "Agent"
    eventually(lambda: summaries(board, "late"), ["Session started", "Its process is gone"])


@pytest.mark.parametrize("module", ["http.client", "stringprep"])
def test_a_fork_while_the_sender_is_importing_loses_nothing(board, module):
    done = program(
        board,
        f"""
        import os, sys, threading, time
        importing = threading.Event()

        def hold_up(event, arguments):
            if event == "import" and arguments[0] == {module!r} and not importing.is_set():
                importing.set()
                time.sleep(0.5)

        sys.addaudithook(hold_up)
        session = Client().session("s")
        assert importing.wait(20)
        if (pid := os.fork()) == 0:
            session.event("edit", "forked")
            sys.exit()
        os.waitpid(pid, 0)
        """,
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "forked" in summaries(board, "s")


def test_with_the_board_down_it_spools_masked_and_silently(daemon):
    source = f"""
        with Client().session({SECRET!r}) as session, session.running("command", "use {SECRET}"):
            session.event("edit", "bad", duration=-1)
        """
    done = program(daemon, source)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    expected = ["Session started", "use [masked]", "Session ended"]
    assert [event["summary"] for event in spooled(daemon.home) if event["summary"] != "bad"] == expected
    assert {path.stat().st_mode & 0o077 for path in daemon.home.glob("spool/**/*")} == {0}
    daemon.start()
    assert summaries(daemon, SECRET) == expected
    assert [path.suffix for path in (daemon.home / "spool").iterdir()] == [".refused"]


def test_memory_is_bounded_while_a_board_never_answers(tmp_path, monkeypatch):
    monkeypatch.setattr(sender, "MAX_QUEUED_BYTES", 10_000)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = Client(f"http://127.0.0.1:{silent.getsockname()[1]}", home=tmp_path)
        session = client.session()
        with silent.accept()[0]:
            for number in range(500):
                session.event("edit", str(number))
            assert len(spooled(tmp_path)) > 400
            assert not client.flush(0)
    client.close()
    assert [event["summary"] for event in spooled(tmp_path)] == ["Session started", *map(str, range(500))]
    eventually(lambda: [thread for thread in threading.enumerate() if thread.name == "board.client"], [])


def test_with_no_spool_either_it_holds_on_until_the_board_is_up(daemon, caplog):
    with Client(daemon.url, home="/dev/null/home") as client, caplog.at_level(logging.WARNING):
        client.session("s").event("edit", "held")
        assert not client.flush(0.1)
        daemon.start()
        assert client.flush(30)
    assert summaries(daemon, "s") == ["Session started", "held"]
    assert "neither sent nor spooled" in caplog.text


def test_it_is_light_and_needs_only_the_standard_library():
    source = "import sys; before = set(sys.modules); import board.client; print(*set(sys.modules) - before)"
    loaded = set(subprocess.check_output([sys.executable, "-c", source], text=True).split())
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"board"}
    assert not loaded & {"http.client", "ssl", "asyncio", "subprocess"}


def test_where_tokens_are_required_the_homes_key_is_used_and_goes_to_its_daemon_alone(daemon):
    board = daemon.start("--require-token")
    board.http.headers.update(board.owner())
    with socket.create_server(("127.0.0.1", 0)) as other:
        # `localhost` may also mean ::1, where the same port is anyone's.
        source = f"""
            import socket
            resolve = socket.getaddrinfo
            socket.getaddrinfo = lambda host, port, *rest: resolve(
                "127.0.0.1", {other.getsockname()[1]} if host == "localhost" else port, *rest
            )
            for url in (None, "http://localhost:{board.port}"):
                client = Client(url)
                client.session("s").event("edit", str(url))
                assert client.flush(20)
        """
        done = program(board, source, BOARD_URL="")
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert (done.returncode, done.stderr, spooled(board.home)) == (0, "", [])
    assert summaries(board, "s")[1::2] == ["None", f"http://localhost:{board.port}"]


def test_ids_of_ones_own_end_and_revive_a_session_as_others_do(board):
    with Client(board.url) as client:
        with client.session("s") as session:
            session.end()
            session.event("edit", "revived", id="edit")
        with client.session("once") as session:
            session.event("edit", "draft", id="edit")
            session.event("end", "Bye", id="end")
            session.event("edit", "final", id="edit")
        assert client.flush(30)
    assert summaries(board, "s") == ["Session started", "Session ended", "revived", "Session ended"]
    assert summaries(board, "once") == ["Session started", "final", "Bye"]


def test_at_exit_many_clients_share_one_wait_for_a_board_that_never_answers(daemon):
    # If each client waited in turn, the program would outlast its time limit.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        source = """
            from board.client import courier
            courier.TIMEOUT_SECONDS = 600
            for _ in range(40): Client().session()
            """
        assert program(daemon, source, BOARD_URL=f"http://127.0.0.1:{silent.getsockname()[1]}").returncode == 0
    assert len(spooled(daemon.home)) == 40


def test_with_neither_board_nor_spool_a_closed_client_does_not_spin_and_warns_once_of_each_problem(daemon):
    source = """
        import time
        from board.client import courier
        tries, forward = [], courier.forward
        courier.forward = lambda to: (tries.append(to), forward(to))
        began = time.monotonic()
        with Client("http://[bad", home="/dev/null/home") as client:
            client.session()
        time.sleep(0.3)
        print(len(tries) - (time.monotonic() - began))
        """
    done = program(daemon, source)
    assert float(done.stdout) < 4, "it tries more than once a second"
    assert len(done.stderr.splitlines()) == 2
