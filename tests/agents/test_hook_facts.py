"""What hooks alone say of a prompt's author, a command's end and a session's project."""

import socket
import subprocess

import pytest

from board.client import hook as installed_hook
from tests.agents.feeding import hook, line, read_transcript, send_hooks
from tests.support import json_lines

PYTEST = {"tool_name": "Bash", "tool_input": {"command": "pytest"}, "tool_use_id": "t"}
TEAM_TASK = '<teammate-message teammate_id="team-lead">\nWrite tests\n</teammate-message>'


@pytest.mark.parametrize(
    ("text", "prompts", "label"),
    [
        ("<ide_opened_file>cart.py is open.</ide_opened_file> Why?", ["Why?"], "You · s"),
        ('<cross-session-message from="s2">It changed.</cross-session-message>', [], "You · s"),
        ('<scheduled-task name="nightly">\nList packages.\n</scheduled-task>', None, "nightly"),
        (TEAM_TASK, None, "Agent"),
    ],
)
def test_a_prompt_is_read_as_the_transcript_reads_it(engine, tmp_path, text, prompts, label):
    send_hooks(engine, hook("SessionStart"), hook("UserPromptSubmit", prompt=text), entrypoint="cli")
    assert engine.row()["label"] == label
    if prompts is not None:
        assert [event["detail"] for event in engine.events() if event["kind"] == "prompt"] == prompts
    (tmp_path / "s.jsonl").write_text(json_lines(line("user", text, engine.now, entrypoint="cli")))
    read_transcript(engine, tmp_path / "s.jsonl")
    assert (engine.row()["label"], engine.row()["count"]) == (label, 2)


def test_a_later_message_from_a_team_does_not_relabel_a_person(engine):
    send_hooks(engine, *(hook("UserPromptSubmit", prompt=text) for text in ("Go", TEAM_TASK)), entrypoint="cli")
    assert engine.row()["label"] == "You · s"


@pytest.mark.parametrize(
    ("result", "facts"),
    [
        (hook("PostToolUse", tool_response={"stdout": "ok"}), {"exitCode": 0}),
        (hook("PostToolUseFailure", error="Exit code 2\nno"), {"exitCode": 2}),
        (hook("PostToolUse", tool_response={"backgroundTaskId": "b1"}), {"detached": True}),
    ],
)
def test_a_command_has_its_folder_and_its_end(engine, result, facts):
    send_hooks(engine, hook("SessionStart", cwd="/srv/shop"), hook("PreToolUse", cwd="/srv/shop/web", **PYTEST))
    send_hooks(engine, result | PYTEST | {"cwd": "/srv/elsewhere"})
    stored = engine.events()[-1]["facts"]
    told = {name: stored[name] for name in ("exitCode", "detached", "folder") if name in stored}
    assert told == facts | {"folder": "/srv/shop/web"}


@pytest.mark.parametrize("source", ["shop/src", "tree", "plain"])
def test_the_project_and_branch_of_another_machine_come_from_its_hook(engine, tmp_path, monkeypatch, source):
    git = "git -c user.name=a -c user.email=a@example.test"
    setup = f"git init -qb main shop && cd shop && {git} commit -qm a --allow-empty && git worktree add -qb fix ../tree"
    subprocess.run(f"{setup} && mkdir src ../plain", shell=True, cwd=tmp_path, check=True)
    monkeypatch.chdir(tmp_path / source)
    context, prompt = installed_hook._checkout(), hook("UserPromptSubmit", prompt="Go", cwd=str(tmp_path / source))
    send_hooks(engine, prompt, host="far", **context)
    send_hooks(engine, prompt | {"session_id": "local"}, host=socket.gethostname())
    send_hooks(engine, prompt | {"session_id": "untold"}, host="other")
    expected = {"shop/src": ("shop", "main"), "tree": ("shop", "fix"), "plain": ("plain", None)}[source]
    shown = {name: (row["project"].split(" ")[0], row["branch"]) for name, row in engine.rows().items()}
    assert shown == {"s": expected, "local": expected, "untold": (source.rpartition("/")[2], None)}
