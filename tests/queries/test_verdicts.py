"""A row's `tests` and `files`, from many events, in any order of arrival and after a restart."""

import random

from tests.inprocess import RESTARTS


def ran(command, ok, **more):
    return {"kind": "test", "cmd": command, "ok": ok, **more}


def shell(command):
    return {"kind": "command", "cmd": command, "ok": True}


EDIT = {"kind": "edit", "file": "/srv/shop/cart.py"}
JEST_PASSED, JEST_FAILED = "Tests: 4 passed, 4 total", "Tests: 1 failed, 1 total"
STORIES = [
    (None, [EDIT, ran("pytest --version", True)]),
    ("passed", [ran("pytest", False), EDIT, ran("python -m pytest -q tests/", True)]),
    ("failed", [ran("pytest", False), EDIT]),
    ("stale", [ran("pytest", True), EDIT]),
    ("unknown", [ran("pytest", True), ran("pytest | head -1", True)]),
    # A part of a suite
    ("unknown", [ran("pytest", False), ran("pytest a.py", True), ran("pytest -k b", True)]),
    ("unknown", [ran("pytest a.py", False), ran("pytest b.py", True)]),
    ("passed", [ran("pytest a.py::test_b", False), ran("pytest a.py", True)]),
    ("passed", [ran("pytest", False), ran("pytest", True), ran("pytest --lf", True)]),
    ("unknown", [ran("go test ./a/b", False), ran("go test ./a", True)]),
    ("unknown", [ran("go test ./...", False), ran("go test ./test/...", True)]),
    ("passed", [ran("go test ./a/b -run X", False), ran("go test ./a/...", True)]),
    ("unknown", [ran("npm run test:e2e", False), ran("npm test", True)]),
    ("unknown", [ran("pytest a.py", False), *(ran(f"pytest -k n{number}", True) for number in range(60))]),
    ("unknown", [ran("pytest", False), ran("pytest -mslow", True)]),
    ("unknown", [ran("pytest", False), ran("git diff --name-only | xargs pytest", True)]),
    ("unknown", [ran("pytest integration", False), ran("pytest tests", True)]),
    ("passed", [ran("pytest tests/a.py", False), ran("pytest tests", True)]),
    ("unknown", [ran("go test ./...", False), ran("go test ./... --run=Tax", True)]),
    ("unknown", [ran("cargo test --workspace", False), ran("cargo test", True)]),
    ("passed", [ran("cargo test", False), ran("cargo test --workspace", True)]),
    ("unknown", [ran("mvn verify", False), ran("mvn test", True)]),
    # Several suites
    ("failed", [ran("pytest", False), ran("cargo test", True)]),
    ("failed", [ran("npm --prefix web test", False), ran("npm test", True)]),
    ("passed", [ran("make -C api test", False), ran("cd /srv/shop/api && make test", True)]),
    ("passed", [ran("cd api && pytest", False), ran("pytest", True, facts={"folder": "/srv/shop/api"})]),
    ("passed", [ran("npx jest", False), ran("npm test", True, detail=JEST_PASSED)]),
    ("passed", [ran("npm test", False, detail=JEST_FAILED), ran("npm test >/dev/null", True)]),
    ("stale", [ran("pytest", True), EDIT, ran("cargo test", True)]),
    # Shell commands that write
    ("stale", [ran("pytest", True), shell("sed -i s/a/b/ cart.py")]),
    ("stale", [ran("pytest && black .", True)]),
    ("passed", [ran("black . && pytest > out.txt", True), shell("echo a > /tmp/note.py")]),
    ("stale", [ran("pytest", True, cwd="/tmp/shop"), shell("echo a > /tmp/shop/cart.py")]),
    ("stale", [ran("cd /tmp/copy && pytest", True), shell("sed -i s/a/b/ /tmp/copy/cart.py")]),
    # Edits outside the project
    ("passed", [ran("pytest", True), EDIT | {"file": "/tmp/note.md"}, EDIT | {"file": "/home/me/.acme/plans/a.md"}]),
    ("stale", [ran("pytest", True), EDIT, EDIT | {"file": "/tmp/note.md"}]),
    ("stale", [ran("pytest", True), {"kind": "edit"}, EDIT | {"file": "/tmp/note.md"}]),
    ("stale", [ran("pytest", True), {"kind": "edit", "facts": {"files": [{"path": "/tmp/a"}, {"path": "b.py"}]}}]),
    ("stale", [ran("pytest", True), EDIT | {"file": "/srv/library/tax.py"}]),
    ("stale", [ran("cd /tmp/copy/api && pytest", True), EDIT | {"file": "/private/tmp/copy/lib/tax.py"}]),
    ("stale", [ran("cd /home/me/.acme/trees/a && pytest", True), EDIT | {"file": "/home/me/.acme/trees/a/tax.py"}]),
    # Subagents
    ("passed", [ran("pytest", False), ran("pytest", True, session="sub")]),
    ("unknown", [ran("pytest", False, session="sub"), ran("pytest a.py", True)]),
    ("stale", [ran("pytest", True), EDIT | {"session": "sub"}]),
    # Events without a command
    ("passed", [{"kind": "test", "summary": "3 broke", "ok": False}, {"kind": "test", "ok": True}]),
    ("failed", [{"kind": "test", "detail": "2 failed, 1 passed in 1s", "ok": True}]),
    ("failed", [ran("./ci.sh", False)]),
]


def test_verdicts_depend_on_the_timeline_alone(engine):
    rng = random.Random(1)
    for number, (_, story) in enumerate(STORIES):
        events = [{"kind": "prompt", "cwd": "/srv/shop"}, {"session": "sub", "cwd": "/srv/shop"}, *story]
        for at, event in rng.sample(list(enumerate(events)), len(events)):
            names = (
                {"session": f"sub{number}", "parent": f"s{number}"} if "session" in event else {"session": f"s{number}"}
            )
            engine.send(event | names | {"ts": engine.now - 100 + at})
    for how in (None, *RESTARTS):
        rows = (engine.restart(how) if how else engine).rows()
        assert [(rows[f"s{number}"]["tests"], story) for number, (_, story) in enumerate(STORIES)] == STORIES


def test_a_revision_or_removal_of_a_run_changes_the_verdict(engine):
    engine.post(**ran("pytest", True))
    engine.post(id="late", **ran("pytest", True, facts={"detached": True}))
    assert engine.row()["tests"] == "unknown"
    engine.restart().post(id="late", ok=False, facts={"detached": False})
    assert engine.row()["tests"] == "failed"
    engine.post(id="late", removed=True)
    assert engine.row()["tests"] == "passed"


def test_every_file_of_a_patch_counts_with_its_own_diff(engine):
    async def markdown():
        return b"".join([chunk async for chunk in await engine.queries.export("s", "md")]).decode()

    files = [{"path": "a.py", "diff": "@@\n-old\n+new"}, {"path": "b.md", "diff": "+text"}, {"path": "gone.py"}]
    engine.post(kind="edit", file="a.py", diff="+whole patch", facts={"files": files})
    engine.post(kind="edit", ok=False, facts={"files": [{"path": "refused.py"}]})
    review = engine.run(engine.queries.review("s"))
    assert [file[:3] for file in review.files] == [("a.py", 1, 1), ("b.md", 1, 0), ("gone.py", 0, 0)]
    [(_, edit)] = engine.run(engine.queries.file_edits("s", "b.md")).edits
    assert (edit["file"], edit["diff"], engine.row()["files"]) == ("b.md", "+text", 3)
    assert "File: b.md\n\n```diff\n+text\n```\n\nFile: gone.py" in engine.run(markdown())


def test_many_files_that_a_subagent_also_changed_count_once(engine):
    files = [{"path": f"{number}.py"} for number in range(100)]
    engine.post(kind="edit", facts={"files": files})
    engine.post("sub", parent="s", kind="edit", facts={"files": files})
    assert engine.row()["files"] == 100
