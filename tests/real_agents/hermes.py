"""The real Hermes, from its own venv, with a home that keeps it offline."""

import json
import os

from tests.real_agents.driver import INSTALLED, MADE_UP_KEY, Driver

MODEL = "scripted/gardener"
PROGRAMS = INSTALLED / "hermes/bin"


class Hermes(Driver):
    """`hermes` and `hermes-acp` are on the PATH in `environment`."""

    def __init__(self, user_home, project, model_url):
        super().__init__("hermes", "hermes", user_home, project)
        self.programs = PROGRAMS
        self.environment["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
        self.home = user_home / ".hermes"
        self.home.mkdir()
        model = {"provider": "custom", "base_url": f"{model_url}/v1", "default": MODEL, "api_key": MADE_UP_KEY}
        settings = {
            "model": model | {"context_length": 200_000},
            "agent": {"verify_on_stop": False},  # else it asks the model again after each edit
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
            "approvals": {"mode": "manual"},  # or it first asks the model whether to ask the person
            "model_catalog": {"enabled": False},
            "auxiliary": {"title_generation": {"enabled": False}},
        }
        (self.home / "config.yaml").write_text(json.dumps(settings))  # JSON is also YAML

    def ask(self, prompt, *options):
        return self.run("hermes", "chat", "--quiet", "--query", prompt, *options)
