"""The agents that the board understands. A new agent is one folder beside this file, and one line here."""

from board.agents.claude.spec import SPEC as CLAUDE
from board.agents.codex.spec import SPEC as CODEX
from board.agents.gemini.spec import SPEC as GEMINI
from board.agents.hermes.spec import SPEC as HERMES

AGENTS = (CLAUDE, CODEX, GEMINI, HERMES)
