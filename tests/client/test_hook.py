"""The installed hook, run as an agent CLI runs it: through a shell, against a real server and a real spool."""

import json
import os
import shutil
import signal
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from board.agents.catalog import AGENTS
from board.client.destination import Destination
from board.client.environment import locate
from board.install.connect import hook_copy
from board.install.connect.agent_cli import CLIS
from board.install.connect.hook_copy import HookCopy
from board.system.home import DEFAULT_PORT, Home
from tests.install.connect.receiver import Receiver, spooled
from tests.support import eventually

PAYLOAD = '{"session_id": "s1",  "prompt": "grüße 🛒"}\n'.encode()
DOWN = "http://127.0.0.1:0"
SECRET = "sk-" + "ant-" + "api03-" + "Zx9" * 12


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def copy(tmp_path):
    copy = HookCopy(Home(tmp_path / "the board's $HOME é"))
    copy.install(DOWN)
    return copy


def run(copy, payload=PAYLOAD, **variables):
    command, environment = copy.command("claude"), {"PATH": os.environ["PATH"]} | variables
    done = subprocess.run(command, shell=True, input=payload, env=environment, capture_output=True, timeout=20)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def spool_one(copy, payload):
    run(copy, payload)
    [delivery] = spooled(copy.home)
    return delivery.payload


def test_forwards_stdin_unparsed_with_its_time_and_labels(copy, receiver):
    before = time.time()
    run(
        copy,
        BOARD_URL=receiver.url + "/board/",
        BOARD_TOKEN="t0ken",
        BOARD_AGENT_ID="a1",
        BOARD_AGENT_NAME="Nëll & co\r\nX: y",
        BOARD_MODEL="m",
        BOARD_TASK="45-a+b.md",
        CLAUDE_CODE_ENTRYPOINT="cli",
        TMUX_PANE="%3",
        LC_ALL="C",
    )
    [delivery] = receiver.deliveries
    assert (delivery.path, delivery.body) == ("/board/hooks/claude", PAYLOAD)
    assert delivery.headers["Authorization"] == "Bearer t0ken"
    assert before <= float(delivery.facts["at"]) <= time.time()
    expected = {"agent": "a1", "name": "Nëll & co\r\nX: y", "model": "m", "task": "45-a+b.md", "entrypoint": "cli"}
    assert delivery.facts.items() >= (expected | {"pane": "%3", "host": os.uname().nodename}).items()
    assert spooled(copy.home) == []


@pytest.mark.parametrize(
    ("variables", "known"),
    [
        ({}, True),
        ({"CLAUDE_PID": str(os.getpid())}, True),
        ({"CLAUDE_PID": "7"}, False),
        ({"CLAUDE_CODE_SHELL_PREFIX": "wrapper"}, False),
    ],
    ids=["old release", "confirmed", "contradicted", "wrapped"],
)
def test_names_the_process_above_the_shell_only_when_sure(copy, variables, known):
    run(copy, **variables)
    assert spooled(copy.home)[0].facts.get("pid") == (str(os.getpid()) if known else None)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("inherited", [{}, {"CLAUDE_CODE_ENTRYPOINT": "cli"}])
def test_tells_the_agents_terminal_and_whether_another_agent_started_it(copy, inherited):
    agent = (
        "import subprocess, sys; subprocess.run(sys.argv[1], shell=True, input=b'{}',"
        "env={'CLAUDE_CODE_ENTRYPOINT': 'cli'})"
    )
    master, terminal = os.openpty()
    with open(master), open(terminal):
        subprocess.run([sys.executable, "-c", agent, copy.command("claude")], stdin=terminal, env=inherited)
        facts = spooled(copy.home)[0].facts
        assert facts["tty"] == os.ttyname(terminal)
    assert facts["pidns"] == str(os.stat("/proc/self/ns/pid").st_ino)
    assert facts.get("nested") == ("1" if inherited else None)


def test_address_is_url_then_port_then_that_of_connect(copy):
    with Receiver() as by_url, Receiver() as by_port, Receiver() as connected:
        copy.install(connected.url)
        run(copy, b"1", BOARD_URL=f"http://localhost:{by_url.server_port}", BOARD_PORT=str(by_port.server_port))
        run(copy, b"2", BOARD_PORT=str(by_port.server_port))
        run(copy, b"3")
        assert [[each.body for each in server.deliveries] for server in (by_url, by_port, connected)] == [
            [b"1"],
            [b"2"],
            [b"3"],
        ]


def test_the_clients_defaults_agree_with_the_daemons(monkeypatch):
    monkeypatch.delenv("BOARD_URL")
    destination = locate(None, None, None)
    assert (destination.url, destination.home) == (f"http://127.0.0.1:{DEFAULT_PORT}", str(Home.locate().root))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_delivers_only_to_a_trusted_server(copy, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Receiver(tls) as receiver:
        url = f"https://localhost:{receiver.server_port}"
        run(copy, b"1", BOARD_URL=url, SSL_CERT_FILE=str(certificate))
        # On a busy machine a courier delivers the first payload. That courier trusts the server, so wait for its end.
        eventually(lambda: [*copy.home.spool.glob("*.away"), *copy.home.cache.glob("boards/*.owed")], [])
        run(copy, b"2", BOARD_URL=url)
    assert [each.body for each in receiver.deliveries] == [b"1"]
    assert [path.read_bytes()[-2:] for path in copy.home.spool.glob("*.hook.away")] == [b"\n2"]


@pytest.mark.parametrize("status", [400, 413, 422])
def test_drops_what_the_daemon_will_never_take(copy, receiver, status):
    receiver.status = status
    run(copy, BOARD_URL=receiver.url)
    assert (len(receiver.deliveries), spooled(copy.home)) == (1, [])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize("status", [200, 401, 507, None])
def test_spools_under_the_same_identity_on_any_other_answer_or_none(copy, receiver, status, host):
    receiver.status = status
    run(copy, BOARD_URL=f"http://{host}:{receiver.server_port}", BOARD_AGENT_NAME="Nell B")
    [posted], [kept] = receiver.deliveries, spooled(copy.home)
    assert (kept.cli, kept.query, kept.payload) == ("claude", posted.query, posted.payload)
    assert kept.path.split("-")[0] == posted.facts["at"].replace(".", "").zfill(20)


@pytest.mark.parametrize("variables", [{"BOARD_PORT": "x"}, {"BOARD_URL": "ftp://"}, {"BOARD_TOKEN": "a\r\nb: c"}])
def test_spools_when_the_address_or_token_is_unusable(copy, receiver, variables):
    copy.install(receiver.url)
    run(copy, **variables)
    assert (receiver.deliveries, len(list(copy.home.spool.glob("*.hook*")))) == ([], 1)


def test_spool_is_masked_and_owner_only_in_a_home_that_it_makes(copy, tmp_path):
    home = Home(tmp_path / "new" / "home")
    payload = json.dumps({"tool_input": {"command": f"use {SECRET}"}}).encode()
    run(copy, payload, BOARD_HOME=str(home.root), BOARD_TASK=f"try {SECRET}")
    assert spooled(home)[0].facts["task"] == "try [masked]"
    assert spooled(home)[0].payload == {"tool_input": {"command": "use [masked]"}}
    assert {path.stat().st_mode & 0o077 for path in (home.root, *home.root.rglob("*"))} == {0}


def test_spool_stays_valid_json_whatever_the_payload_holds(copy):
    deep = b"[" * 50_000 + b"]" * 50_000
    payload = spool_one(
        copy, b'{"a": "\\ud83d \xff \\ud83d\\ude00 [\\"", "deep": %s, "n": [NaN, 1e999], "z": 1}' % deep
    )
    assert "nested too deeply" in str(payload.pop("deep"))
    assert payload == {"a": '\ufffd \ufffd 😀 ["', "n": [None, None], "z": 1}


def test_spool_shortens_huge_strings_but_not_what_was_said(copy):
    huge = "head " + "word " * 100_000 + "tail"
    payload = spool_one(copy, json.dumps({"prompt": huge, "last_assistant_message": huge, "out": [huge]}).encode())
    assert payload["prompt"] == payload["last_assistant_message"] == huge
    [cut] = payload["out"]
    assert (cut[:4], cut[-4:], len(cut) // 1024) == ("head", "tail", 128)
    assert "characters cut" in cut


@pytest.mark.parametrize("payload", [b"", b"not json " + SECRET.encode()])
def test_what_is_not_json_is_not_spooled(copy, payload):
    run(copy, payload)
    assert list(copy.home.spool.iterdir()) == []


def test_hooks_at_once_each_get_their_file(copy):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: run(copy, b"%d" % number), range(8)))
    assert sorted(each.payload for each in spooled(copy.home)) == list(range(8))
    assert len(list(copy.home.spool.iterdir())) == 8


def test_full_spool_counts_what_it_drops_and_takes_more_once_drained(copy):
    backlog = copy.home.spool / "backlog.hook"
    backlog.touch()
    os.truncate(backlog, 256 * 2**20 - 20_000)  # a sparse file that leaves room for one payload
    for payload in (b"1", b"2", b"3"):
        run(copy, payload)
    backlog.unlink()
    run(copy, b"4")
    assert [each.payload for each in spooled(copy.home)] == [1, 4]
    assert (copy.home.spool / "dropped").stat().st_size == 2


@pytest.mark.parametrize("part", ["script", "interpreter"])
def test_command_stays_silent_and_takes_its_input_when_a_part_has_gone(copy, part):
    getattr(copy, part).unlink()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(copy.command("claude"), shell=True, **pipes) as shell:
        shell.stdin.write(b"x" * 2**20)  # a closed pipe would raise
        assert shell.communicate() == (b"", b"")
    assert shell.returncode == 0


def test_finishes_when_the_exiting_agent_tells_it_to_stop(copy):
    with subprocess.Popen(copy.command("claude"), shell=True, stdin=subprocess.PIPE, process_group=0) as shell:
        shell.stdin.write(b" " * 2**20)  # more than a pipe holds, so the hook is running when this returns
        os.killpg(shell.pid, signal.SIGTERM)
        shell.communicate(b"1")
    assert [each.payload for each in spooled(copy.home)] == [1]


def test_the_script_is_silent_without_its_shell_too(copy, tmp_path):
    command = [sys.executable, "-S", "-E", copy.script, "claude"]
    for home in (tmp_path, os.devnull):
        done = subprocess.run(command, input=b"1", env={"BOARD_URL": DOWN, "BOARD_HOME": home}, capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert spooled(Home(tmp_path))[0].payload == 1


@pytest.mark.parametrize("cli", CLIS)
def test_a_delivery_imports_nothing_costly_for_any_agent(copy, receiver, cli):
    markers = {name: "1" for spec in AGENTS for name in spec.session_variables}
    environment = markers | {"BOARD_URL": receiver.url, "BOARD_HOOK_PARENT": str(os.getpid())}

    def imports(*arguments):
        command = [copy.interpreter, "-S", "-E", "-X", "importtime", *arguments]
        report = subprocess.run(command, input="1", env=environment, capture_output=True, text=True)
        return {line.rpartition("|")[2].strip() for line in report.stderr.splitlines()}

    Destination(str(copy.home.root), receiver.url, "").note_answer()  # as the first delivery to an address does
    added = imports(copy.script, cli) - imports("-c", "import os, time")
    assert {name for name in added if name.partition(".")[0] != "board"} == {"_socket"}
    assert [delivery.cli for delivery in receiver.deliveries] == [cli]


def install_another_release(copy, monkeypatch, number):
    """Its spooling module cannot work with any other release's hook module."""
    sources = hook_copy._sources()
    sources["board/client/hook.py"] += b"RELEASE_%d = 1\n" % number
    sources["board/client/spooling.py"] += b"from board.client.hook import RELEASE_%d\n" % number
    with monkeypatch.context() as patched:
        patched.setattr(hook_copy, "_sources", lambda: sources)
        copy.install(DOWN)


def test_a_running_hook_keeps_its_own_modules_through_upgrades(copy, monkeypatch):
    with subprocess.Popen(copy.command("claude"), shell=True, stdin=subprocess.PIPE) as shell:
        shell.stdin.write(b" " * 2**20)  # more than a pipe holds, so the hook is running when this returns
        install_another_release(copy, monkeypatch, 2)
        install_another_release(copy, monkeypatch, 3)
        shell.communicate(b"1")
    run(copy, b"2")
    assert [each.payload for each in spooled(copy.home)] == [1, 2]
    assert copy.condition() == "other release"


def test_modules_that_have_been_unused_for_a_day_are_removed(copy, monkeypatch):
    [first] = copy.script.parent.glob("lib-*")
    install_another_release(copy, monkeypatch, 2)
    [second] = set(copy.script.parent.glob("lib-*")) - {first}
    os.utime(copy.script, (0, time.time() - 25 * 60 * 60))
    install_another_release(copy, monkeypatch, 3)
    assert (first.exists(), second.exists()) == (False, True)
