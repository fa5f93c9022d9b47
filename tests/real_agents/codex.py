"""Sets up the real Codex CLI to run offline."""

import contextlib
import json

import psutil

from tests.real_agents.driver import MADE_UP_KEY, Driver

CONFIG = """\
model = "{model}"
model_provider = "scripted"
sandbox_mode = "workspace-write"
sandbox_workspace_write.exclude_slash_tmp = true
approval_policy = "on-request"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, apps = false, daemon_updates = false }}
tools.update_plan.enabled = true

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"

[projects."{project}"]
trust_level = "trusted"
"""
READY = "Ask Codex"


class Codex(Driver):
    def __init__(self, package, model, user_home, project, model_url):
        super().__init__("codex", package, user_home, project, SCRIPTED_KEY=MADE_UP_KEY)
        self.model = model
        self.folder = user_home / ".codex"
        self.folder.mkdir()
        (self.folder / "config.toml").write_text(CONFIG.format(model=model, url=model_url, project=project))

    def trust_hooks(self):
        """As a person does, in the dialog that the TUI opens with."""
        terminal = self.open_terminal("codex --no-daemon")
        terminal.wait_for("Hooks need review")
        terminal.press("Down")
        terminal.press("Enter")
        terminal.wait_for(READY)
        self.terminals.pop().close()
        (self.scratch / "tmux-0").unlink(missing_ok=True)

    def headless(self, prompt, **variables):
        """Runs `codex exec` to its end, and gives the session's id."""
        return json.loads(self.run("codex", "exec", "--json", prompt, **variables).stdout.splitlines()[0])["thread_id"]

    def terminal(self, command="codex", **variables):
        terminal = self.open_terminal(command, **variables)
        terminal.wait_for(READY)
        return terminal

    def close(self):
        """The shared daemon outlives its terminals. It is known by this driver's own scratch folder."""
        super().close()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.name().startswith("codex") and process.environ().get("TMPDIR") == str(self.scratch):
                    process.kill()
