"""Sets up the real Cline CLI to run offline."""

import contextlib
import os

import psutil

from tests.real_agents.driver import INSTALLED, MADE_UP_KEY, Driver
from tests.support import eventually

MODEL = "glm-4.6"
PROVIDER = "openai-compatible"
SWITCHES = ("CLINE_NO_AUTO_UPDATE", "CLINE_TELEMETRY_DISABLED", "CLINE_DISABLE_CLINE_PASS_NOTICE")


class Cline(Driver):
    def __init__(self, user_home, project, model_url):
        # Over ACP, Cline takes its provider and key from the environment.
        variables = {"CLINE_PROVIDER": PROVIDER, "CLINE_API_KEY": MADE_UP_KEY, "CLINE_MODEL": MODEL}
        super().__init__("cline", "cline", user_home, project, **variables, **dict.fromkeys(SWITCHES, "1"))
        self.data = user_home / ".cline/data"
        # Two of Cline's packages have a program named `cline`, and npm then links neither.
        folders = [INSTALLED / "node/bin", INSTALLED / "cline/node_modules/cline/bin", self.environment["PATH"]]
        self.environment["PATH"] = os.pathsep.join(map(str, folders))
        provider = ["--provider", PROVIDER, "--baseurl", f"{model_url}/v1"]
        self.run("cline", "auth", *provider, "--apikey", MADE_UP_KEY, "--modelid", MODEL)

    def terminal(self, arguments="", **variables):
        terminal = self.open_terminal(f"cline --auto-approve false {arguments}", **variables)
        terminal.wait_for(MODEL)
        return terminal

    def state_file(self, session):
        return self.data / "sessions" / session / f"{session}.json"

    def wait_for_hub(self):
        """The first session runs in its own process, and starts the hub for later ones."""
        eventually(lambda: any(hub.net_connections() for hub in self.hubs()), seconds=60)

    def hubs(self):
        """The background hubs that this driver's runs have started. They are known by its own temporary folder."""
        found = []
        for process in psutil.process_iter(["cmdline"]):
            with contextlib.suppress(psutil.Error):
                is_hub = "--cline-hub-daemon" in (process.info["cmdline"] or ())
                if is_hub and process.environ().get("TMPDIR") == str(self.scratch):
                    found.append(process)
        return found

    def close(self):
        for hub in self.hubs():
            with contextlib.suppress(psutil.Error):
                hub.kill()
        super().close()
