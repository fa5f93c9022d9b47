"""Describes the board's public surface as lines of text, so that a release's lines can be stored and compared.

To record a new release: `python -m tests.releases.surface > tests/fixtures/releases/<release>/surface.txt`.
"""

import inspect
import tempfile
import typing
from contextlib import closing

import click
import msgspec

import board.client
from tests.support import Daemon

METHODS = ("get", "post", "patch", "delete")
JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
EVENT = {
    "session": "s",
    "id": "e",
    "kind": "edit",
    "summary": "cart",
    "detail": "d",
    "note": 1,
    "agent": "a",
    "name": "Nell",
    "model": "claude-opus-4-8",
    "task": "45-cart.md",
    "title": "T",
    "cwd": "/shop",
    "branch": "main",
    "source": "test",
    "ts": 1_700_000_000,
    "tool": "Edit",
    "file": "cart.py",
    "cmd": "c",
    "diff": "+a",
    "ok": True,
    "duration": 1.5,
    "usage": {"input": 1, "output": 2, "cacheRead": 3, "cacheWrite": 4},
}
REQUESTS = [
    ("POST", "/api/events", [EVENT, {"session": "child", "parent": "s", "kind": "wait", "summary": "May I?"}]),
    ("POST", "/api/events?refused", {"kind": "edit"}),
    ("POST", "/api/agents", {"id": "b", "name": "Reed"}),
    *(("GET", path, None) for path in ("/api/sessions", "/api/sessions?limit=1", "/api/sessions/s")),
    *(("GET", path, None) for path in ("/api/sessions/s/events", "/api/search?q=cart", "/api/usage")),
    *(("GET", path, None) for path in ("/api/approvals", "/api/doctor", "/healthz")),
    ("PATCH", "/api/sessions/s", {"title": "Mine"}),
    ("POST", "/api/prune", {"maxAgeDays": 1, "dryRun": True}),
    ("POST", "/api/scrub", None),
    ("DELETE", "/api/sessions/s", None),
]


def described_api(daemon):
    """The routes, parameters and fields in `/openapi.json`, which `test_docs.py` holds to the real routes."""
    description = daemon.get("/openapi.json")

    def resolved(node):
        if "$ref" not in node:
            return node
        target = description
        for key in node["$ref"].split("/")[1:]:
            target = target[key]
        return resolved(target) | {key: value for key, value in node.items() if key != "$ref"}

    def fields(schema, prefix=""):
        schema = resolved(schema)
        for part in (*schema.get("allOf", ()), *schema.get("oneOf", ()), *schema.get("anyOf", ())):
            yield from fields(part, prefix)
        if "items" in schema:
            yield from fields(schema["items"], prefix + "[]")
        for name, member in schema.get("properties", {}).items():
            yield f"{prefix}.{name}"
            yield from fields(member, f"{prefix}.{name}")

    for path, item in description["paths"].items():
        for method in item.keys() & METHODS:
            route, operation = f"{method.upper()} {path}", item[method]
            yield f"route {route}"
            for parameter in (*item.get("parameters", ()), *operation.get("parameters", ())):
                yield f"parameter {route} {resolved(parameter)['name']}"
            for kind, message in ("takes", operation.get("requestBody")), ("gives", operation["responses"].get("200")):
                for media in resolved(message or {}).get("content", {}).values():
                    yield from (f"{kind} {route} {field}" for field in fields(media.get("schema", {})))


def real_replies(daemon):
    """The status of each of REQUESTS, and the type of each field in its reply."""

    def fields(value, prefix=""):
        if value is not None:
            yield f"{prefix or '.'} {JSON_TYPES[type(value)]}"
        for item in value if isinstance(value, list) else ():
            yield from fields(item, prefix + "[]")
        for name, member in value.items() if isinstance(value, dict) else ():
            yield f"{prefix}.{name}"
            yield from fields(member, f"{prefix}.{name}")

    for method, path, body in REQUESTS:
        reply = daemon.http.request(method, path, json=body, headers=daemon.owner())
        yield f"reply {method} {path} {reply.status_code}"
        yield from (f"reply {method} {path} {field}" for field in fields(reply.json()))


def commands(command, name="board"):
    yield f"command {name}"
    yield f"command {name} requires {sorted(parameter.opts[-1] for parameter in command.params if parameter.required)}"
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    for parameter in command.params:
        if parameter in arguments:
            spellings, shape = [f"argument {arguments.index(parameter) + 1}"], f"nargs={parameter.nargs}"
        else:
            spellings = parameter.opts + parameter.secondary_opts
            shape = "flag" if parameter.is_flag else "repeated" if parameter.multiple else "value"
        for spelling in spellings:
            yield f"command {name} {spelling} {shape}"
            yield from (f"command {name} {spelling} = {choice}" for choice in getattr(parameter.type, "choices", ()))
            if type(parameter.default) in (str, int):
                yield f"command {name} {spelling} default {parameter.default}"
    for word in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(None, word), f"{name} {word}")


def settings(section, prefix=""):
    for field in msgspec.structs.fields(section):
        name, kind = prefix + field.encode_name, field.type
        if typing.get_origin(kind) is dict:
            name, kind = f"{name}.NAME", typing.get_args(kind)[1]
        if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
            yield from settings(kind, f"{name}.")
        else:
            yield f"setting {name} " + ("required" if field.required else f"default {field.default!r}")


def client():
    def signature(name, function):
        parameters = inspect.signature(function).parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        yield f"client {name} requires {[each.name for each in named if each.default is each.empty]}"
        for position, each in enumerate(parameters):
            place = f"position {position}" if each.kind is each.POSITIONAL_OR_KEYWORD else each.kind.description
            default = "" if each.default is each.empty else f" default {each.default!r}"
            yield f"client {name}({each.name}) {place}{default}"

    for name in board.client.__all__:
        value = getattr(board.client, name)
        yield f"client {name}"
        yield from (f"client {name} = {choice}" for choice in typing.get_args(value))
        yield from (f"client {name}[{index}] {field}" for index, field in enumerate(getattr(value, "_fields", ())))
        if typing.is_typeddict(value):
            yield from (f"client {name}[{key!r}]" for key in value.__annotations__)
        elif inspect.isclass(value):
            for attribute, member in inspect.getmembers(value):
                is_public = not attribute.startswith("_") or attribute in ("__init__", "__enter__", "__exit__")
                if is_public and isinstance(member, property):
                    yield f"client {name}.{attribute}"
                elif is_public and inspect.isfunction(member):
                    yield from signature(f"{name}.{attribute}", member)


if __name__ == "__main__":
    from board.cli.main import main
    from board.system.config import Config

    with tempfile.TemporaryDirectory() as folder, closing(Daemon(folder)) as daemon:
        lines = {*described_api(daemon.start()), *real_replies(daemon), *commands(main), *settings(Config), *client()}
    print(*sorted(lines), sep="\n")
