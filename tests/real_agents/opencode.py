"""Sets up the real OpenCode to run offline."""

import json
import os
from contextlib import suppress

import psutil

from tests.real_agents.driver import INSTALLED, MADE_UP_KEY, Driver

MODEL = "glm-4.6"
TURNED_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")


class OpenCode(Driver):
    def __init__(self, package, user_home, project, model_url):
        variables = {f"OPENCODE_DISABLE_{name}": "1" for name in TURNED_OFF} | {"npm_config_offline": "true"}
        super().__init__("opencode", package, user_home, project, **variables)
        self.environment["PATH"] = f"{INSTALLED / 'node/bin'}{os.pathsep}{self.environment['PATH']}"
        self.folder = user_home / ".config/opencode"
        self.folder.mkdir(parents=True, exist_ok=True)
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{model_url}/v1", "apiKey": MADE_UP_KEY},
            "models": {MODEL: {}},
        }
        settings = {
            "model": f"local/{MODEL}",
            "provider": {"local": provider},
            "permission": {"bash": {"*": "allow", "touch *": "ask"}},
        }
        (self.folder / "opencode.json").write_text(json.dumps(settings))

    def headless(self, prompt, *options, **variables):
        """Runs `opencode run` to its end, and gives the session's id."""
        result = self.run("opencode", "run", "--format", "json", *options, prompt, **variables)
        return json.loads(result.stdout.splitlines()[0])["sessionID"]

    def terminal(self, arguments="", **variables):
        terminal = self.open_terminal(f"opencode {arguments}", **variables)
        terminal.wait_for(MODEL)
        return terminal

    def close(self):
        """Older releases run under a launcher, and outlive their terminal."""
        for terminal in self.terminals:
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(terminal.pid).children():
                    child.kill()
        super().close()
