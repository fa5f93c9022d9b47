"""The manual and the OpenAPI description name everything that the product has, and nothing that it lacks."""

import re
import typing
from pathlib import Path

import click
import jsonschema
import msgspec
import openapi_spec_validator
import pytest
from starlette.routing import Route

from board.agents.catalog import AGENTS
from board.cli.main import main
from board.daemon import Daemon, Options
from board.model.fields import FACT_READERS, READERS
from board.system.config import Config
from board.system.home import Home
from board.web.app import routes

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = {path.relative_to(DOCS).as_posix(): path.read_text() for path in DOCS.rglob("*.md")}
PAGES["README.md"] = (ROOT / "README.md").read_text()
PAGE_ROUTES = {"/", "/s/{id}", "/history", "/search", "/usage", "/report", "/sign-in"}
FILTERS = {"--status", "--outcome", "--source", "--agent", "--model", "--project", "--task", "--since", "--until"}
FILTERS |= {"--tag", "--ticket", "--branch", "--host", "--owner"}


@pytest.fixture
def public_routes(tmp_path):
    (home := Home(tmp_path / "unstarted")).create()
    daemon = Daemon(home, Config(), Options(follow=False))
    daemon.registry.cache.close()
    return {
        (method.lower(), route.path)
        for route in routes(daemon)
        if isinstance(route, Route) and not route.path.startswith(("/ui/", "/hooks/{cli}/"))
        for method in route.methods - {"HEAD"}
    }


def test_every_route_is_described_and_in_the_manual(board, public_routes):
    description = board.get("/openapi.json")
    openapi_spec_validator.validate(description)
    described = {
        (method, path) for path, item in description["paths"].items() for method in item.keys() - {"parameters"}
    }
    assert described == {(method, path) for method, path in public_routes if path not in PAGE_ROUTES}
    assert [path for _, path in described if f"{path}`" not in PAGES["api.md"]] == []
    assert [path for path in PAGE_ROUTES if not any(f"`{path}`" in page for page in PAGES.values())] == []
    assert description["components"]["schemas"]["Event"]["properties"].keys() == {*READERS, "seq", "extra"}


def closed(schema):
    """So that a field which the description lacks is an error."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(value) for key, value in schema.items()}
    return schema | {"additionalProperties": False} if "properties" in schema else schema


def test_real_replies_fit_the_description(board):
    description = board.get("/openapi.json")
    event = {"session": "s", "name": "Nell", "summary": "cart", "model": "m", "usage": {"input": 1}, "note": 1}
    for method, route, query, body in [
        ("post", "/api/events", "", event),
        ("post", "/api/agents", "", {"id": "Nell"}),
        *(("get", route, "", None) for route in ("/api/sessions", "/api/sessions/{id}", "/api/sessions/{id}/events")),
        *(("get", route, "", None) for route in ("/api/usage", "/api/approvals", "/api/doctor", "/healthz")),
        ("get", "/api/report", "", None),
        ("get", "/api/status", "", None),
        ("get", "/api/search", "?q=cart", None),
        ("post", "/api/events", "", {"session": "s", "kind": "edit", "summary": "Edit", "file": "/cart.py"}),
        ("get", "/api/file-activity", "?path=/cart.py", None),
        ("patch", "/api/sessions/{id}", "", {"title": "T"}),
        ("post", "/api/prune", "", {"maxAgeDays": 1, "dryRun": True}),
        ("post", "/api/scrub", "", None),
        ("delete", "/api/sessions/{id}", "", None),
    ]:
        reply = board.http.request(method, route.replace("{id}", "s") + query, json=body, headers=board.owner())
        schema = description["paths"][route][method]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(reply.json(), closed(schema | {"components": description["components"]}))
        if route == "/api/sessions":
            assert [name for name in reply.json()["sessions"][0] if f"`{name}`" not in PAGES["api.md"]] == []


def commands(group, name="board"):
    for word in group.list_commands(None):
        command = group.get_command(None, word)
        if not isinstance(command, click.Group) or command.invoke_without_command:
            yield f"{name} {word}", command
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} {word}")


def test_every_command_is_listed_with_exactly_its_options():
    listed = {}
    for usage, options in re.findall(r"^\| `(board[a-z ]+)[^|]*\|([^|]*)\|", PAGES["commands.md"], re.MULTILINE):
        listed[usage.strip()] = set(re.findall(r"--[a-z-]+", options)) | (FILTERS if "filters" in options else set())
    assert listed == {
        name: {flag for option in command.params for flag in option.opts + option.secondary_opts if flag[:2] == "--"}
        - {"--home"}
        for name, command in commands(main)
    }


def settings(section, prefix=""):
    for field in msgspec.structs.fields(section):
        name, kind = prefix + field.encode_name, field.type
        if typing.get_origin(kind) is dict:
            name, kind = f"{name}.NAME", typing.get_args(kind)[1]
        elif typing.get_origin(kind) is tuple:
            kind = typing.get_args(kind)[0]
        yield from settings(kind, f"{name}.") if isinstance(kind, type) and issubclass(kind, msgspec.Struct) else [name]


def test_every_setting_variable_and_field_is_in_the_manual():
    assert set(re.findall(r"`(\w+\.[\w.]+)`", PAGES["configuration.md"])) - {"config.toml"} == set(settings(Config))
    source = "".join(path.read_text() for path in (ROOT / "board").rglob("*.py"))
    private = {"BOARD_HOOK_PARENT", "BOARD_HOOK_EVENT", "BOARD_RELAY_COMMAND"}  # between the parts of an installed hook
    variables = set(re.findall(r"\bBOARD_[A-Z_]+", source)) - private
    assert variables == set(re.findall(r"BOARD_[A-Z_]+", PAGES["configuration.md"]))
    assert [name for name in (*READERS, *FACT_READERS) if f"`{name}`" not in PAGES["api.md"]] == []


def test_every_page_is_listed_and_every_link_leads_somewhere():
    agents = {f"agents/{spec.name}.md" for spec in AGENTS}
    assert [name for name in agents if f"({name})" not in PAGES["agents.md"]] == []
    assert [name for name in PAGES.keys() - agents - {"README.md"} if f"(docs/{name})" not in PAGES["README.md"]] == []
    for name, page in PAGES.items():
        for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page):
            source = ROOT / name if name == "README.md" else DOCS / name
            path = source.parent / target if target else source
            assert path.exists(), (name, target)
            if heading:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
                assert heading in anchors, (name, target, heading)
