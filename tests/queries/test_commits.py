"""A family's commits, pull requests and closing question, from many events and after a restart."""

import json
import math
import random

import pytest

from board.queries.family.commits import git_work
from board.queries.interface import Filters, Search
from board.queries.local.commits import Commits
from board.queries.local.reader import LocalReaders
from board.queries.search_syntax import parse_query
from tests.agents.feeding import hook, line, read_transcript, send_hooks, tool_result, tool_use
from tests.inprocess import RESTARTS

URL = "https://github.com/acme/shop/pull/7"
WHOLE = "1a2b3c4d5e6f7a8b9c0d1a2b3c4d5e6f7a8b9c0d"
EDIT = {"kind": "edit", "file": "/srv/shop/cart.py"}


def shell(command, output="", ok=True, **more):
    return {"kind": "command", "cmd": command, "detail": output, "ok": ok, **more}


def commit(sha, subject="Fix", options="", branch="main", **more):
    return shell(f"git commit {options or f'-m {subject!r}'}", f"[{branch} {sha}] {subject}\n 1 file changed", **more)


def tell(engine, session, *events, start=1000):
    engine.send(*({"session": session, "ts": start + at, **event} for at, event in enumerate(events)))


def git_of(engine, session="s"):
    return engine.run(engine.queries.review(session)).git


def made(engine, session="s"):
    git = git_of(engine, session)
    return [one.sha for one in git.commits] + [one.url for one in git.pull_requests]


STORIES = [
    ([], None, [shell("git log --oneline", "aaaaaaa Fix")]),
    ([], "uncommitted", [EDIT, shell("git status && git diff")]),
    ([], "uncommitted", [EDIT, shell("git commit -m x && git push", "ruff....Failed", False)]),
    (["aaaaaaa"], "committed", [EDIT, commit("aaaaaaa"), shell("git checkout main && git pull")]),
    (["aaaaaaa"], "uncommitted", [EDIT, commit("aaaaaaa"), EDIT]),
    (["aaaaaaa"], "committed", [EDIT, commit("aaaaaaa"), {"kind": "edit", "file": "/tmp/notes.md"}]),
    ([None], "committed", [EDIT, shell("git commit -qam Fix")]),
    (["aaaaaaa"], "uncommitted", [EDIT, shell("git cherry-pick x", "[main aaaaaaa] Other")]),
    ([], "unknown", [EDIT, shell("git commit -qam Fix && git push", "fatal: no remote", False)]),
    ([], "unknown", [EDIT, shell("./release.sh", "[main aaaaaaa] Release")]),
    ([], "unknown", [EDIT, shell("git stash")]),
    ([], "unknown", [EDIT, {"kind": "tool", "summary": "git git_commit"}]),
    ([], "unknown", [shell("git pull")]),
    (["aaaaaaa", "ccccccc"], None, [commit("aaaaaaa"), commit("bbbbbbb"), commit("ccccccc", "New", "--amend -m New")]),
    ([None], None, [commit("aaaaaaa"), shell("git commit -q --amend --no-edit")]),
    (["aaaaaaa", "bbbbbbb"], None, [commit("aaaaaaa"), commit("bbbbbbb", "Fix", "--amend", branch="tax")]),
    (["aaaaaaa", "bbbbbbb"], None, [commit("aaaaaaa"), commit("bbbbbbb", "Yours", "--amend --no-edit")]),
    (["aaaaaaa", "bbbbbbb"], None, [commit("aaaaaaa"), commit("bbbbbbb", "Fix", "--amend", facts={"folder": "../x"})]),
]


def test_what_was_made_depends_neither_on_the_order_of_arrival_nor_on_a_restart(engine):
    for number, (*_, story) in enumerate(STORIES):
        events = [{"session": f"s{number}", "ts": 10 + at, "cwd": "/srv/shop", **one} for at, one in enumerate(story)]
        engine.send(*random.Random(number).sample(events, len(events)))
    for how in (None, *RESTARTS):
        engine.restart(how) if how else None
        found = [(made(engine, f"s{number}"), git_of(engine, f"s{number}").edits) for number in range(len(STORIES))]
        assert found == [story[:2] for story in STORIES]


def test_a_family_at_an_earlier_time_and_after_a_removal(engine):
    tell(engine, "child", EDIT | {"parent": "s"}, commit("aaaaaaa", id="c"))
    tell(engine, "s", commit("bbbbbbb", "Fix", "--amend --no-edit", id="c"), start=2000)
    readers = LocalReaders(engine.registry, engine.loader, Commits(engine.registry), engine.parts.workers)
    family = engine.run(readers.open_family("s"))
    stood = [git_work(family, until) for until in (1000, 1001, 2000, math.inf)]
    assert [[one.sha for one in git.commits] for git in stood] == [[], [], ["aaaaaaa"], ["bbbbbbb"]]
    assert [git.edits for git in stood] == [None, "uncommitted", "committed", "committed"]
    engine.post(id="c", removed=True)
    assert made(engine) == ["aaaaaaa"]


def bash(number, command, output, **operation):
    result = {"stdout": output, "stderr": "", "gitOperation": operation}
    return [
        line("assistant", tool_use(f"t{number}", command=command), 100 + 10 * number),
        line("user", tool_result(f"t{number}", output), 102 + 10 * number, toolUseResult=result),
    ]


def link(url, ts):
    return {"type": "pr-link", "prUrl": url, "timestamp": line("user", "", ts)["timestamp"]}


def read(engine, tmp_path, session, lines):
    path = tmp_path / f"{session}.jsonl"
    path.write_text("".join(json.dumps(one | {"sessionId": session}) + "\n" for one in lines))
    assert not read_transcript(engine, path)


HISTORY = [
    line("user", "Ship it", 90),
    *bash(1, "git log -1", "9999999 Old", commit={"sha": "9999999"}),
    *bash(2, "./ship 'git commit'", "shipped", commit={"sha": "aaaaaaa", "kind": "committed"}),
    *bash(3, "grep 'git commit' -A1 old.log", "[main bbbbbbb] Old", commit={"sha": "bbbbbbb", "kind": "committed"}),
    link(f"{URL}1", 141),
    *bash(4, "gh pr comment -b x", f"{URL}1#issuecomment-1", pr={"url": f"{URL}1", "action": "commented"}),
    *bash(5, "gh pr create || true", f"it already exists:\n{URL}2", pr={"url": f"{URL}2", "action": "created"}),
    link(f"{URL}2", 152),
    *bash(6, "gh pr checkout 73", "Switched"),
    link(f"{URL}3", 162),
    *bash(7, "./open-pr", "opened"),
    link(URL, 172),
    link("javascript:alert(1)", 173),
    link(URL, 180),
]


@pytest.mark.parametrize("head", [[], [link(URL, 500)]], ids=["unmarked", "marked"])
def test_what_claude_code_states_counts_once_and_only_if_the_call_allows(store, tmp_path, head):
    read(store, tmp_path, "fork", [*head, *HISTORY, line("user", "Go on", 500), link(URL, 501)])
    read(store, tmp_path, "s", HISTORY)
    assert made(store) == ["aaaaaaa", URL]
    assert made(store, "fork") == []
    assert store.found("aaaaaaa0123")[0][0] == "s"


@pytest.mark.parametrize(
    "lines",
    [
        bash(1, "git ci -m Fix | tail -5", "[main aaaaaaa] Fix", commit={"sha": "aaaaaaa"}),
        bash(1, "echo done", "done", commit={"sha": "aaaaaaa"}),
        bash(1, "git commit -m Fix", "[main aaaaaaa] Fix", commit={"sha": "aaaaaaa"})[1:],
        bash(1, "git commit -qm Fix", "", commit={"sha": "aaaaaaa"})[1:],
    ],
    ids=["alias", "other call", "lost call", "lost quiet call"],
)
def test_what_claude_code_states_needs_no_usual_call_beside_it(engine, tmp_path, lines):
    read(engine, tmp_path, "s", [link(URL, 89), line("user", "Ship it", 90), *lines])
    assert made(engine) == ["aaaaaaa", URL]


def test_a_summary_stands_in_for_the_command_only_where_the_output_bears_it_out(engine):
    calls = {"git commit -m Fix": "[main aaaaaaa] Fix", "gh pr create": URL, "git log": "[main bbbbbbb] Old"}
    calls["git commit comes next"] = ""
    tell(engine, "s", *({"kind": "git", "summary": one, "detail": calls[one], "ok": True} for one in calls))
    assert made(engine) == ["aaaaaaa", URL]


def test_a_copy_under_the_original_id_takes_nothing_from_the_original(engine, tmp_path):
    lines = [one | {"sessionId": "first-run"} for one in HISTORY]
    for name, head in [("first-run", []), ("resumed", [link(URL, 500)])]:
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(one) + "\n" for one in head + lines))
        read_transcript(engine, tmp_path / f"{name}.jsonl")
    assert made(engine, "first-run") == ["aaaaaaa", URL]


def test_hooks_alone(engine):
    call = {"tool_name": "Bash", "tool_use_id": "t", "tool_input": {"command": "git commit -m Fix && git push"}}
    send_hooks(engine, hook("PostToolUseFailure", **call, error="Exit code 128\n[main aaaaaaa] Fix\nfatal: no remote"))
    assert made(engine) == ["aaaaaaa"]


@pytest.mark.parametrize("shown", [WHOLE[:7], WHOLE])
def test_search_puts_the_maker_first_on_every_size_of_page(store, shown):
    tell(store, "maker", commit(shown), shell("git push", f"0000000..{shown}"))
    tell(store, "lister", shell("git log", f"commit {WHOLE}"), start=2000)
    for typed in (WHOLE[:7], WHOLE[:10].upper(), WHOLE):
        assert store.found(typed) == [("maker", 2), ("maker", 1), ("lister", 1)]
    assert store.found(WHOLE, session=frozenset({"lister"})) == [("lister", 1)]
    assert store.found(f"{WHOLE[:6]}0") == []
    assert store.found(f"push {WHOLE[:10]}") == [("maker", 2)]
    assert store.found(f"{WHOLE} kind:command commit") == [("maker", 1), ("lister", 1)]
    for limit, per_session in [(1, None), (2, None), (1, 3), (2, 3)]:
        request, found = Search(parse_query(WHOLE), Filters(), limit, None, per_session), []
        while request:
            page = store.run(store.queries.search(request))
            found += [hit.session.id for hit in page.hits]
            request = page.next and request._replace(cursor=page.next)
        assert found == ["maker", "maker", "lister"]


def test_a_question_stays_until_the_next_prompt(engine):
    asks = {"kind": "message", "detail": "Fixed.\n\nShall I push?"}
    tell(engine, "child", {"kind": "prompt", "parent": "s"}, asks, {"kind": "end"}, start=engine.now - 9)
    tell(engine, "s", {"kind": "prompt"}, asks, start=engine.now - 5)
    assert engine.row()["question"] is None
    engine.post(kind="idle")
    for how in RESTARTS:
        row = engine.restart(how).row()
        assert (row["question"], row["status"], row["outcome"]) == ("Shall I push?", "idle", "done")
    assert engine.row("child")["question"] is None
    engine.post(kind="end")
    assert engine.row()["question"] == "Shall I push?"
    engine.send({"session": "s", "kind": "prompt"}, {"session": "s", "kind": "idle"})
    assert engine.row()["question"] is None
    tell(engine, "stopped", asks, {"kind": "idle", "facts": {"outcome": "interrupted"}})
    tell(engine, "went on", asks, EDIT, {"kind": "idle"})
    assert engine.row("stopped")["question"] is engine.row("went on")["question"] is None


def test_the_pages_the_export_and_the_listing_show_them_as_text(board):
    events = [
        commit("aaaaaaa", "<b>Fix</b> [x](y)", parent="s", session="child"),
        {"kind": "end", "session": "child"},
        shell("gh pr create --fill", URL),
        {"kind": "report", "detail": "Shall I <i>merge</i>?"},
    ]
    board.send([{"session": "s", **event} for event in events])
    page, markdown = board.http.get("/s/s").text, board.http.get("/api/sessions/s/export").text
    assert "aaaaaaa</code> &lt;b&gt;Fix" in page
    assert f'href="{URL}"' in page
    for html in (page, board.http.get("/").text):
        assert "Asks you</span> Shall I &lt;i&gt;merge&lt;/i&gt;?" in html
    assert f"## Commits\n\n- `aaaaaaa` \\<b\\>Fix\\</b\\> \\[x\\](y)\n\n## Pull requests\n\n- <{URL}>\n" in markdown
    assert "Asks you: Shall I <i>merge</i>?" in board.cli("ls").stdout
