"""Sets up the real Copilot CLI to run offline."""

import json

from tests.real_agents.driver import INSTALLED, MADE_UP_KEY, Driver

MODEL = "claude-sonnet-4.5"


class Copilot(Driver):
    def __init__(self, user_home, project, model_url, package="copilot"):
        variables = {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": model_url,
            "COPILOT_PROVIDER_API_KEY": MADE_UP_KEY,
            "COPILOT_MODEL": MODEL,
            # The CLI unpacks over 200 MB of itself at its first start. All the tests share one copy.
            "XDG_CACHE_HOME": str(INSTALLED / package / "cache"),
        }
        super().__init__("copilot", package, user_home, project, **variables)
        self.environment["PATH"] = f"{INSTALLED / 'node/bin'}:{self.environment['PATH']}"
        self.folder = user_home / ".copilot"
        self.folder.mkdir(exist_ok=True)
        (self.folder / "config.json").write_text(json.dumps({"trustedFolders": [str(project)]}))

    def headless(self, prompt, *options, **variables):
        self.run("copilot", "--allow-all-tools", *options, "-p", prompt, **variables)

    def terminal(self, options=""):
        terminal = self.open_terminal(f"copilot {options}")
        terminal.wait_for("/ commands")
        return terminal
