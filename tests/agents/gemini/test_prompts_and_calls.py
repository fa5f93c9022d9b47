"""Whose words a Gemini message holds, how a turn ends, and what a command did."""

import json
import os
from contextlib import closing

import pytest

from board.agents.gemini import installation
from tests.agents.feeding import story
from tests.agents.gemini.test_transcripts import HEADER, T, answer, message, shell
from tests.agents.replaying import BY_NAME, Follower, read_lines
from tests.support import json_lines

EDITOR = "Here is a summary of changes in the user's editor context, in JSON format.\n```json\n{}\n```"
STEERING = "User steering update:\n<user_input>\nUse tabs\n</user_input>\nInternal instruction: re-evaluate."


@pytest.fixture
def read(engine, tmp_path):
    def read(*lines):
        assert read_lines(engine, "gemini", tmp_path / "chats/session.jsonl", HEADER, *lines) == {}
        return engine.events()

    return read


def test_only_typed_words_are_prompts(read):
    contents = [
        "<hook_context>branch main</hook_context>\n\nWhy?",
        EDITOR,
        EDITOR + "\nAnd this?",
        "Please continue.",
        "System: Potential loop detected. Details: none",
        "Background execution update:\n<background_output>\ndone\n</background_output>",
        [{"text": STEERING}, {"functionResponse": {"response": {"output": "ok"}}}],
        "System: macOS 14. It crashes.",
    ]
    lines = [message("user", at, content) for at, content in enumerate(contents, 1)]
    events = read(*lines, answer(20, "So."), message("user", 21, "Please continue."))
    typed = ["Why?", "And this?", "Use tabs", "System: macOS 14. It crashes.", "Please continue."]
    assert [event["detail"] for event in events if event["kind"] == "prompt"] == typed


@pytest.mark.parametrize(
    ("lines", "outcome"),
    [
        ([answer(2, "So"), message("info", 3, "⚠️  Response stopped due to safety reasons.")], "failed"),
        ([message("info", 2, "Request cancelled."), answer(2.1, "So")], "interrupted"),
        ([answer(2, "So"), message("info", 3, "Model set to gemini-2.5-flash")], "done"),
    ],
)
def test_how_a_turn_ends(engine, read, lines, outcome):
    read(message("user", 1, "Go"), *lines)
    assert engine.row()["outcome"] == outcome


def test_only_an_exit_code_makes_a_command_pass(read):
    outputs = [
        "Output: fine\nProcess Group PGID: 5",
        "Output: no\nExit Code: 2\nProcess Group PGID: 5",
        "Command was automatically cancelled because it exceeded the timeout",
        "A summary of the output.",
        "Command moved to background (PID: 7). Output hidden.",
        "Command moved to background (PID: 8). Output hidden.",
    ]
    commands = [shell(f"c{n}", output) for n, output in enumerate(outputs)]
    listing = shell("list", "- [PID 7] RUNNING: `c4`\n- [PID 8] EXITED: `c5` (Exit Code: 3)")
    events = read(answer(1, "", *commands), answer(2, "", listing | {"name": "list_background_processes", "args": {}}))
    assert [(e.get("ok"), e["facts"].get("exitCode"), e["facts"].get("detached")) for e in events if "cmd" in e] == [
        (True, 0, None),
        (False, 2, None),
        (False, None, None),
        (None, None, None),
        (None, None, True),
        (False, 3, False),
    ]


def test_a_hooks_note_does_not_hide_an_exit_code(read):
    failed = "Output: no\nExit Code: 2\nProcess Group PGID: 5"
    modified = "\n\n[System] Tool input parameters (command) were modified by a hook before execution."
    context = "\n\n<hook_context>Mind the style guide.</hook_context>"
    outputs = [
        failed + modified,
        failed + context,
        f"<untrusted_context>\n{failed}\n</untrusted_context>{modified}{context}",
    ]
    events = read(answer(1, "", *(shell(f"c{n}", output) for n, output in enumerate(outputs))))
    assert [(event["ok"], event["detail"]) for event in events if "cmd" in event] == [(False, "no")] * 3


def test_a_saved_output_is_read_only_from_beside_the_chat(read, tmp_path):
    (tmp_path / "tool-outputs").mkdir()
    (tmp_path / "tool-outputs/own.txt").write_text("Output: whole\nExit Code: 1")
    (tmp_path / "secret.txt").write_text("secret")
    (tmp_path / "tool-outputs/link.txt").symlink_to(tmp_path / "secret.txt")
    paths = ["/moved/tool-outputs/own.txt", "/x/tool-outputs/../secret.txt", "/x/tool-outputs/link.txt"]
    notice = "Output too large. Showing first 8 and last 32 characters. For full output see: {}\npreview"
    commands = [shell(f"c{n}", notice.format(path)) for n, path in enumerate([*paths, tmp_path / "secret.txt"])]
    details = [event["detail"].splitlines()[-1] for event in read(answer(1, "", *commands)) if "cmd" in event]
    assert details == ["whole", "preview", "preview", "preview"]


def test_a_prompt_gets_the_branch_that_was_checked_out(engine, read, tmp_path):
    (tmp_path / "shop/.git").mkdir(parents=True)
    (tmp_path / "shop/.git/HEAD").write_text("ref: refs/heads/fix/cart\n")
    os.utime(tmp_path / "shop/.git/HEAD", (T, T))
    (tmp_path / ".project_root").write_text(str(tmp_path / "shop"))
    read(message("user", 1, "Go"))
    assert engine.row()["branch"] == "fix/cart"


def test_a_chat_in_the_macos_sandbox_is_found(engine, user_home):
    with closing(Follower(BY_NAME["gemini"], engine, user_home)) as follower:
        follower.append(".cache/.gemini/tmp/shop/chats/a.jsonl", json_lines(HEADER, message("user", 1, "Go")).encode())
    assert story(engine.events()) == ["prompt: Go"]


def test_a_subagent_with_its_callers_id_is_moved_out_of_the_callers_session(engine, user_home, monkeypatch):
    chats = user_home / ".gemini/tmp/shop/chats"
    chats.mkdir(parents=True)
    for kind, at in (("main", 1), ("subagent", 5)):
        messages = [message("user", at, f"To {kind}"), answer(at + 1, f"From {kind}")]
        (chats / f"session-{at}.json").write_text(json.dumps(HEADER | {"kind": kind, "messages": messages}))
    with closing(Follower(BY_NAME["gemini"]._replace(parser_version=1), engine, user_home)) as follower:
        with monkeypatch.context() as earlier_release:
            earlier_release.setattr(installation, "has_callers_id", lambda chat: False)
            assert follower.catch_up().row()["label"] == "Agent"
        follower.spec = BY_NAME["gemini"]
        follower.restart().catch_up()
    child = engine.row(f"s-{T * 1000}")
    assert story(engine.events()) == ["prompt: To main", "message: From main", "idle: Finished its turn"]
    assert (engine.row()["label"], child["label"], child["parent"]) == ("Session · s", "Agent", "s")
    assert engine.row()["usage"] == child["usage"]
