"""Sets up the real Claude Code to run offline."""

import json
import uuid

from tests.real_agents.driver import MADE_UP_KEY, Driver

MODEL = "claude-opus-4-8"


class Claude(Driver):
    def __init__(self, user_home, project, model_url):
        variables = {
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": MADE_UP_KEY,
            "ANTHROPIC_MODEL": MODEL,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
        }
        super().__init__("claude", "claude", user_home, project, **variables)
        self.settings = user_home / ".claude/settings.json"
        first_run_answers = {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "theme": "dark",
            "customApiKeyResponses": {"approved": [MADE_UP_KEY[-20:]], "rejected": []},
            "projects": {str(project): {"hasTrustDialogAccepted": True}},
        }
        (user_home / ".claude.json").write_text(json.dumps(first_run_answers))
        self.settings.parent.mkdir(exist_ok=True)
        allowed = ["Bash(echo:*)", "Bash(claude:*)", "Edit"]
        self.settings.write_text(json.dumps({"permissions": {"defaultMode": "default", "allow": allowed}}, indent=2))

    def headless(self, prompt, **variables):
        """Run `claude -p` to its end. The result also has the session's id, as `session`."""
        session = str(uuid.uuid4())
        result = self.run("claude", "-p", prompt, "--session-id", session, **variables)
        result.session = session
        return result

    def terminal(self):
        session = str(uuid.uuid4())
        terminal = self.open_terminal(f"{self.programs / 'claude'} --session-id {session}")
        terminal.session = session
        terminal.wait_for("for shortcuts")
        return terminal
