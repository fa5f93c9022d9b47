"""Sets up the real Gemini CLI to run offline."""

import json

from tests.real_agents.driver import MADE_UP_KEY, Driver

MODEL = "gemini-2.5-pro"
SETTINGS = {
    "model": {"name": MODEL},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
FINDER = (
    "---\nname: finder\ndescription: Finds things.\nmodel: gemini-2.5-flash\ntools:\n  - read_file\n---\nFind it.\n"
)


class Gemini(Driver):
    def __init__(self, package, user_home, project, model_url):
        variables = {"GEMINI_API_KEY": MADE_UP_KEY, "GOOGLE_GEMINI_BASE_URL": model_url}
        super().__init__("gemini", package, user_home, project, **variables)
        self.folder = user_home / ".gemini"
        (self.folder / "agents").mkdir(parents=True)
        (self.folder / "agents/finder.md").write_text(FINDER)
        (self.folder / "settings.json").write_text(json.dumps(SETTINGS, indent=2))
        (self.folder / "trustedFolders.json").write_text(json.dumps({str(project): "TRUST_FOLDER"}))

    def headless(self, prompt, **variables):
        """Runs `gemini -p` to its end, and gives the session's id."""
        result = self.run("gemini", "--yolo", "--output-format", "json", "-p", prompt, **variables)
        return json.loads(result.stdout)["session_id"]

    def terminal(self):
        terminal = self.open_terminal("gemini")
        terminal.wait_for("Type your message")
        return terminal
