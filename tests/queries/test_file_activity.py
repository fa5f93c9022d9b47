import shutil
import subprocess

import pytest

from board.store.log import SessionLog
from tests.inprocess import RESTARTS


@pytest.fixture
def shop(tmp_path):
    """A repository with the worktree `fix` beside it, and an unrelated repository `blog`."""
    for name in ("shop", "blog"):
        subprocess.run(["git", "init", "-q", tmp_path / name], check=True)
    git = ["git", "-C", tmp_path / "shop", "-c", "user.name=t", "-c", "user.email=t@example.test"]
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    subprocess.run([*git, "worktree", "add", "-q", tmp_path / "fix"], check=True)
    return tmp_path / "shop"


def edit(engine, session, file, **fields):
    engine.now += 1
    engine.post(session, **{"kind": "edit", "summary": "Edit", "file": str(file)} | fields)


def editors(engine, path, limit=20, offset=0):
    return engine.run(engine.queries.file_activity(str(path), limit, offset)).editors


def places(engine, path):
    return {editor["session"]["id"]: editor["place"] for editor in editors(engine, path)}


def test_the_very_file_is_told_from_its_copies_and_its_namesakes(engine, shop, tmp_path):
    (tmp_path / "link").symlink_to(shop)
    (shop / "basket.py").symlink_to("cart.py")
    edit(engine, "absolute", shop / "cart.py")
    edit(engine, "relative", "./src/../cart.py", cwd=str(shop))
    edit(engine, "linked folder", tmp_path / "link/cart.py")
    edit(engine, "linked file", shop / "basket.py")
    edit(engine, "worktree", tmp_path / "fix/cart.py")
    edit(engine, "removed nested worktree", shop / ".worktrees/old/cart.py")
    edit(engine, "remote", shop / "cart.py", facts={"host": "build-box"})
    edit(engine, "other project", tmp_path / "blog/cart.py")
    edit(engine, "subfolder", shop / "old/cart.py", cwd=str(shop / "old"), facts={"repository": str(shop)})
    edit(engine, "unknown folder", "cart.py")
    wanted = dict.fromkeys(("absolute", "relative", "linked folder", "linked file"), "same")
    wanted |= {"worktree": "worktree", "removed nested worktree": "worktree"}
    assert places(engine, shop / "cart.py") == wanted | {"remote": "host"}
    assert places(engine, tmp_path / "link/cart.py") == wanted | {"remote": "host"}
    assert places(engine, tmp_path / "blog/cart.py") == {"other project": "same"}


def test_a_removed_worktree_is_known_by_its_sessions_repository(engine, shop, tmp_path):
    fix = tmp_path / "fix"
    edit(engine, "known", fix / "cart.py", cwd=str(fix), facts={"repository": str(shop)})
    edit(engine, "unknown", fix / "cart.py", cwd=str(fix))
    shutil.rmtree(fix)
    assert places(engine, shop / "cart.py") == {"known": "worktree"}


@pytest.mark.parametrize("how", RESTARTS)
def test_live_editors_come_first_and_only_what_took_effect_counts(engine, how):
    cart = "/srv/shop/cart.py"
    edit(engine, "asking", cart, id="c1", facts={"pending": True})
    engine.post("asking", kind="wait", summary="wants to edit cart.py", file=cart, facts={"call": "c1"})
    edit(engine, "reading", cart, kind="wait", summary="wants to read cart.py")
    edit(engine, "working", cart, diff="@@\n-a\n+b\n+c", ok=True)
    edit(engine, "working", cart, diff="@@\n+never", ok=False)
    edit(engine, "failed", cart, ok=False)
    edit(engine, "denied", cart, facts={"outcome": "denied"})
    for ok in (True, False):
        edit(engine, "shell", "", kind="command", cmd="sed -i s/a/b/ cart.py", cwd="/srv/shop", ok=ok)
    engine.post("shell", kind="end", summary="Ended")
    found = editors(engine.restart(how), cart)
    assert [(one["session"]["id"], one["live"], one["edits"], one["commands"]) for one in found] == [
        ("asking", True, 0, 0),
        ("working", True, 1, 0),
        ("shell", False, 0, 1),
    ]
    assert (found[0]["open"]["state"], found[1]["open"]) == ("waiting", None)
    assert (found[1]["added"], found[1]["removed"], found[1]["seqs"]) == (2, 1, [1])
    assert editors(engine, cart, limit=1, offset=2) == found[2:]


def test_only_one_page_of_the_sessions_with_that_file_name_is_opened(engine, monkeypatch):
    for number in range(20):
        edit(engine, f"s{number}", f"/srv/shop/{'cart' if number % 2 else 'tax'}.py")
    engine.now += 86400
    engine.restart()
    opened, timeline = set(), SessionLog.timeline
    monkeypatch.setattr(SessionLog, "timeline", lambda log: opened.add(log.summary.session_id) or timeline(log))
    assert [one["session"]["id"] for one in editors(engine, "/srv/shop/cart.py", limit=2)] == ["s19", "s17"]
    assert opened == {"s19", "s17", "s15"}


def test_a_process_names_its_session_only_if_it_has_just_one(engine):
    for session, pid in (("alone", 7), ("first", 8), ("second", 8)):
        engine.post(session, kind="prompt", summary="Go", facts={"process": {"pid": pid, "seen": engine.now}})
    assert [engine.run(engine.queries.session_of_process(pid)) for pid in (7, 8, 9)] == ["alone", None, None]
