import json
import sys
import tomllib

import pytest
import yaml

from board.install.connect.mcp_server import MCP_CLIS, mcp_findings
from board.system.home import Home

JSONC = '{\n  // mine\n  "%s": {\n    "docs": {"command": "docs"} // kept\n  }\n}\n'
FILES = [
    ("claude", ".claude.json", '{"numStartups": 3, "mcpServers": {}}'),
    ("gemini", ".gemini/settings.json", JSONC % "mcpServers"),
    ("qwen", ".qwen/settings.json", '{"mcpServers": {\r\n  /* none yet */\r\n}}'),
    ("opencode", ".config/opencode/opencode.jsonc", '{\n  // mine\n  "mcp": {"docs": {"command": ["d",],},},\n}'),
    ("copilot", ".copilot/mcp-config.json", ""),
    ("codex", ".codex/config.toml", '# mine\nmodel = "m"\n\n[mcp_servers.docs]\ncommand = "docs" # kept'),
    ("hermes", ".hermes/config.yaml", "# mine\nmcp_servers:\n    docs:\n        command: docs # kept\nmodel: m\n"),
    ("hermes", ".hermes/config.yaml", "mcp_servers: {} # kept\nmodel: m"),
    ("hermes", ".hermes/config.yaml", "mcp_servers: {docs: {command: docs}}\n"),
    ("hermes", ".hermes/config.yaml", "model: m\nmcp_servers:"),
    ("hermes", ".hermes/config.yaml", "# nothing yet\n"),
    ("hermes", ".hermes/config.yaml", '{"model": "m"}'),
]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("BOARD_HOME", str(tmp_path / 'the "board" 🛒'))
    return Home.locate()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def levels(home):
    return [finding.level for finding in mcp_findings(home)]


@pytest.mark.parametrize(("name", "file", "text"), FILES)
def test_the_owners_file_keeps_its_text_and_comes_back_exactly(command, home, user_home, name, file, text):
    path = write(user_home / file, text)
    assert "would add the MCP server" in command("connect", name, "--mcp", "--dry-run")
    assert path.read_bytes() == text.encode() and not home.root.exists()
    command("connect", name, "--mcp")
    connected = path.read_bytes()
    assert levels(home) == ["ok"]
    assert [word for word in ("mine", "kept", "docs", "yet") if (word in text) != (word.encode() in connected)] == []
    assert "already has the MCP server" in command("connect", name, "--mcp")
    if name != "hermes":
        command("connect", name)
    assert path.read_bytes() == connected
    command("disconnect", name)
    assert path.read_bytes() == text.encode()


@pytest.mark.parametrize("name", MCP_CLIS)
def test_nothing_is_left_where_nothing_was(command, home, user_home, tmp_path, name):
    for scope, folder in (("user", user_home), ("project", tmp_path / "project")):
        if not MCP_CLIS[name].files(scope):
            assert "loads no MCP servers from a project" in command(
                "connect", name, "--mcp", "--scope", scope, exit_code=1
            )
            continue
        command("connect", name, "--mcp", "--scope", scope)
        assert levels(home) == ["ok"]
        command("disconnect", name)
        assert [path for path in folder.rglob("*") if path.is_file()] == []
        assert not (user_home / ".cline").exists() and not (user_home / ".hermes").exists()


def test_later_changes_by_the_owner_and_the_cli_survive(command, home, user_home, tmp_path):
    toml = write(user_home / ".codex/config.toml", 'model = "m"\n')
    config = write(user_home / ".hermes/config.yaml", "model: m\n")
    gemini = write(user_home / ".gemini/settings.json", JSONC % "mcpServers")
    command("connect", "--mcp")
    added = '\n[mcp_servers.agent-board.tools.search]\napproval_mode = "approve"\n\n# later\n[tui]\nx = 1\n'
    write(toml, toml.read_text() + added)
    write(config, yaml.safe_dump(yaml.safe_load(config.read_text()), sort_keys=False) + "# later\nx: 1\n")
    write(gemini, gemini.read_text().replace('"agent-board"', '// later\n"agent-board"'))

    command("connect", "codex", "--mcp", "--home", tmp_path / "moved")
    entry = tomllib.loads(toml.read_text())["mcp_servers"]["agent-board"]
    assert (entry["command"], entry["args"][-1]) == (sys.executable, str(tmp_path / "moved"))
    assert entry["tools"] == {"search": {"approval_mode": "approve"}}
    assert levels(home) == ["note", "ok", "ok"]

    command("connect", "--no-mcp")
    assert toml.read_text() == 'model = "m"\n\n# later\n[tui]\nx = 1\n'
    assert config.read_text() == "model: m\n# later\nx: 1\n"
    assert all(word in gemini.read_text() for word in ("// later", "// kept", "hooks"))
    assert levels(home) == []


@pytest.mark.parametrize(
    ("name", "file", "text", "cause"),
    [
        ("pi", ".pi/agent/mcp.json", '{"mcpServers": {"agent-board": {"command": "x"}}}', "a server of your own"),
        ("pi", ".pi/agent/mcp.json", '{"mcpServers": ["x"]}', "does not hold servers"),
        ("claude", ".claude.json", "{", "not valid JSON"),
        ("codex", ".codex/config.toml", "[x", "not valid TOML"),
        ("codex", ".codex/config.toml", 'mcp_servers = { docs = { command = "d" } }', "by hand"),
        ("hermes", ".hermes/config.yaml", "a: [", "not valid YAML"),
    ],
)
def test_a_file_that_cannot_take_the_server_is_left_alone(command, home, user_home, name, file, text, cause):
    path = write(user_home / file, text)
    assert cause in command("connect", name, "--mcp", exit_code=1)
    command("disconnect", name)
    assert path.read_text() == text


def test_doctor_finds_a_python_that_is_gone_and_connect_mends_it(command, home, user_home):
    command("connect", "pi", "--mcp")
    path = user_home / ".pi/agent/mcp.json"
    write(path, path.read_text().replace(json.dumps(sys.executable), '"/gone/python"'))
    [finding] = mcp_findings(home)
    assert (finding.level, finding.mend) == ("problem", "Run `board connect pi --mcp`.")
    command("connect", "pi", "--mcp")
    assert levels(home) == ["ok"]


def test_hermes_has_no_hooks_and_uses_its_active_profile(command, home, user_home):
    assert "board connect hermes --mcp" in command("connect", "hermes", exit_code=1)
    write(user_home / ".hermes/active_profile", "work\n")
    config = write(user_home / ".hermes/profiles/work/config.yaml", "model: m\n")
    assert str(config) in command("connect", "hermes", "--mcp")
