"""Sets up the real Pi to run offline."""

import json
import os

from tests.real_agents.driver import INSTALLED, MADE_UP_KEY, Driver

MODEL = "glm-4.6"
EXAMPLES = INSTALLED / "pi/node_modules/@earendil-works/pi-coding-agent/examples/extensions"
# Pi asks for no permission by itself. People add an extension like this one.
GATE = """export default function (pi) {
  pi.on("tool_call", async (event, ctx) => {
    if (event.input.command?.startsWith("touch") && !(await ctx.ui.confirm("Allow touch?", event.input.command)))
      return { block: true, reason: "Blocked by user" };
  });
  pi.registerCommand("nudge", { handler: async () => pi.sendUserMessage("Carry on, says the extension") });
}
"""


class Pi(Driver):
    def __init__(self, user_home, project, model_url):
        super().__init__("pi", "pi", user_home, project, PI_OFFLINE="1", PI_TELEMETRY="0", PI_SKIP_VERSION_CHECK="1")
        self.environment["PATH"] = f"{INSTALLED / 'node/bin'}{os.pathsep}{self.environment['PATH']}"
        self.folder = user_home / ".pi/agent"
        for name in ("extensions", "agents"):
            (self.folder / name).mkdir(parents=True)
        provider = {"baseUrl": f"{model_url}/v1", "api": "openai-completions", "apiKey": MADE_UP_KEY}
        models = {"providers": {"local": provider | {"models": [{"id": MODEL}]}}}
        settings = {"defaultProvider": "local", "defaultModel": MODEL, "compaction": {"keepRecentTokens": 1}}
        settings["retry"] = {"maxRetries": 1, "baseDelayMs": 2500}
        (self.folder / "models.json").write_text(json.dumps(models))
        (self.folder / "settings.json").write_text(json.dumps(settings))
        (self.folder / "extensions/gate.js").write_text(GATE)
        (self.folder / "agents/finder.md").write_text("---\nname: finder\ndescription: Finds things.\n---\nFind it.\n")

    def headless(self, *arguments, **variables):
        """Runs Pi to its end, and gives the session's id."""
        result = self.run(
            "pi", "--mode", "json", "-e", str(EXAMPLES / "subagent/index.ts"), "-p", *arguments, **variables
        )
        assert result.stderr == ""
        return json.loads(result.stdout.splitlines()[0])["id"]

    def terminal(self, arguments="", **variables):
        terminal = self.open_terminal(f"pi {arguments}", **variables)
        terminal.wait_for(MODEL)
        return terminal
