import time

from tests.agents.feeding import hook, story, write_to_spool
from tests.support import eventually


def test_the_spool_arrives_once_in_order_with_its_own_times(daemon):
    began = round(time.time()) - 100
    payloads = [hook("UserPromptSubmit", prompt="yes"), hook("Stop"), hook("UserPromptSubmit", prompt="yes")]
    for offset, payload in enumerate(payloads):
        write_to_spool(daemon, began + offset, payload)
    write_to_spool(daemon, began + 0.5, {"no": "event name"})
    assert [event["ts"] - began for event in daemon.start().events("s")] == [0, 1, 2]
    assert [path.suffix for path in (daemon.home / "spool").iterdir()] == [".refused"]
    assert "could not be read" in daemon.cli("doctor").stdout

    daemon.http.post("/hooks/claude", json=hook("SessionEnd", session_id="s"))
    for offset, payload in enumerate([*payloads, hook("UserPromptSubmit", prompt="late")]):
        write_to_spool(daemon, began + offset, payload)
    eventually(lambda: len(list((daemon.home / "spool").iterdir())), 1)
    expected = ["prompt: yes", "idle: Finished its turn", "prompt: yes", "prompt: late", "end: Session ended"]
    assert story(daemon.events("s")) == expected
    assert (daemon.row("s")["status"], daemon.row("s")["label"]) == ("ended", "You · s")


def test_one_unwritable_log_holds_back_only_its_own_payloads(daemon):
    (daemon.sessions / "bad.jsonl").mkdir()
    for at, session in enumerate(["bad", "good"], 1):
        write_to_spool(daemon, at, hook("UserPromptSubmit", session_id=session, prompt="hi"))
    daemon.start(caught_up=False)
    eventually(lambda: daemon.row("good").get("count"), 1)
    assert daemon.get("/healthz")["caughtUp"] is False
    (daemon.sessions / "bad.jsonl").rmdir()
    eventually(lambda: daemon.row("bad").get("count"), 1)
