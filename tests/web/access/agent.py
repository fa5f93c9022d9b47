"""Runs the installed hook as a terminal session of Claude Code does."""

import json
import os
import subprocess
import time

from board.install.connect.hook_copy import HookCopy
from board.system.home import Home

CALL = {"tool_name": "Bash", "tool_input": {"command": "touch made", "description": "Make it"}}


class Agent:
    """Stands in for a terminal session: it runs the hooks, and keeps the status file that Claude Code keeps."""

    def __init__(self, board, session, url=None, *, names_its_process=False):
        self.claude_pid = str(os.getpid()) if names_its_process else "0"
        self.board, self.session, self.hooks = board, session, []
        self.copy = HookCopy(Home(board.home))
        self.copy.install(url or board.url)
        self.status_file = board.user_home / f".claude/sessions/{os.getpid()}.json"
        self.status_file.parent.mkdir(parents=True, exist_ok=True)

    def says(self, status):
        now = time.time() * 1000
        record = {"pid": os.getpid(), "sessionId": self.session, "startedAt": now, "statusUpdatedAt": now}
        self.status_file.with_suffix(".new").write_text(json.dumps(record | {"status": status}))
        self.status_file.with_suffix(".new").replace(self.status_file)

    def start_hook(self, command, event, payload, entrypoint="cli"):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.board.user_home)}
        environment |= {"CLAUDE_CODE_ENTRYPOINT": entrypoint, "CLAUDE_PID": self.claude_pid}
        reading, writing = os.pipe()
        os.write(writing, json.dumps({"session_id": self.session, "hook_event_name": event} | payload).encode())
        os.close(writing)
        options = {"stdin": reading, "stdout": subprocess.PIPE, "start_new_session": True}
        hook = subprocess.Popen(command, shell=True, env=environment, **options)
        os.close(reading)
        return hook

    def fires(self, event, **payload):
        assert printed(self.start_hook(self.copy.command("claude"), event, payload)) is None

    def asks(self, call=CALL, **options):
        self.fires("PreToolUse", tool_use_id=f"call-{len(self.hooks)}", **call)
        self.says("waiting")
        self.hooks.append(self.start_hook(self.copy.asking_command("claude"), "PermissionRequest", call, **options))
        return self.hooks[-1]


def printed(hook):
    output = hook.communicate(timeout=20)[0]
    assert hook.returncode == 0
    return json.loads(output)["hookSpecificOutput"]["decision"] if output else None
