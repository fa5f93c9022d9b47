"""Everything that is particular to an agent is in its folder under `board/agents/`."""

import re
from pathlib import Path

from board.agents.catalog import AGENTS

ROOT = Path(__file__).parent.parent
# A name as a word, in any case, or capitalised inside a camelCase word.
AGENT_NAME = re.compile(
    "|".join(rf"(?<![A-Za-z])(?i:{agent.name}(?![a-z]))|{agent.name.capitalize()}(?![a-z])" for agent in AGENTS)
)
# These name models, not agents. A chip leaves the prefix out, and the price list names whole models.
MODEL_NAMES = re.compile(r'"claude-[\w-]*"')


def test_no_module_template_or_script_outside_the_agents_folder_names_an_agent():
    paths = [*ROOT.glob("board/**/*.py"), *ROOT.glob("templates/**/*.html")]
    paths += [path for suffix in ("js", "css", "html", "yaml") for path in ROOT.glob(f"static/**/*.{suffix}")]
    mentions = []
    for path in paths:
        name = path.relative_to(ROOT).as_posix()
        if not name.startswith("board/agents/"):
            lines = [name, *MODEL_NAMES.sub("", path.read_text(encoding="utf-8")).splitlines()]
            mentions += [f"{name}:{number}: {line}" for number, line in enumerate(lines) if AGENT_NAME.search(line)]
    assert not mentions, "\n".join(mentions)
