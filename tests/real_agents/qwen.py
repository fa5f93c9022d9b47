"""Sets up the real Qwen Code to run offline."""

import json

from tests.real_agents.driver import INSTALLED, MADE_UP_KEY, Driver

MODEL = "qwen3-coder-plus"


class Qwen(Driver):
    def __init__(self, user_home, project, model_url, package="qwen"):
        variables = {"OPENAI_API_KEY": MADE_UP_KEY, "OPENAI_BASE_URL": f"{model_url}/v1", "OPENAI_MODEL": MODEL}
        super().__init__("qwen", package, user_home, project, **variables)
        self.environment["PATH"] = f"{INSTALLED / 'node/bin'}:{self.environment['PATH']}"
        self.folder = user_home / ".qwen"
        self.folder.mkdir(exist_ok=True)
        self.configure(
            security={"auth": {"selectedType": "openai"}},
            privacy={"usageStatisticsEnabled": False},
            general={"enableAutoUpdate": False},
            # The scripted model cannot answer the requests that these three features make on the side.
            tools={"approvalMode": "default"},
            memory={"enableManagedAutoMemory": False},
            ui={"enableFollowupSuggestions": False},
        )

    def configure(self, **settings):
        path = self.folder / "settings.json"
        path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))

    def headless(self, prompt, *options, **variables):
        self.run("qwen", "--yolo", *options, "-p", prompt, **variables)

    def terminal(self, options=""):
        terminal = self.open_terminal(f"qwen {options}")
        terminal.wait_for("Type your message")
        return terminal
