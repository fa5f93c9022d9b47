"""Which commits and pull requests a call made. Real git prints the output wherever it can."""

import subprocess

import pytest

from board.model.cleaning import clean
from board.model.commands.git_results import git_results
from board.model.commits import COMMIT_KINDS
from board.model.masking import Masker
from board.model.text import FIELD_BYTES

URL = "https://github.com/acme/shop/pull/7"
EXISTS = f'a pull request for branch "tax" into branch "main" already exists:\n{URL}'
FAILING_HOOK = "printf '#!/bin/sh\\necho \"[lint 1234567]\"\\nexit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/*"
SIDE = "git checkout -qb side; for n in b c; do echo >$n; git add $n; git commit -qm Add-$n; done; git checkout -q main"
OLD_LOG = "echo '[main 1234567] Old' > old.log"


def results(**fields):
    event = clean({"session": "s", "ts": 1, "kind": "other", "summary": "x", **fields}, Masker())
    assert clean(event, Masker()) == event
    return [result for _, result in git_results(event, 1)]


def made(**fields):
    return [(one.ref, one.subject) for one in results(**fields) if one.kind in (*COMMIT_KINDS, "pull request")]


@pytest.fixture
def shell(tmp_path, user_home):
    (user_home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.test\n[core]\neditor = true\n")
    (tmp_path / "shop").mkdir()

    def run(command):
        done = subprocess.run(
            ["bash", "-c", command], cwd=tmp_path / "shop", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        return {"cmd": command, "detail": done.stdout, "ok": done.returncode == 0}

    assert run("git init -qb main; echo 1 > a; git add a; git commit -qm First; echo 2 > a")["ok"]
    return run


@pytest.mark.parametrize(
    ("before", "command", "subjects"),
    [
        ("", 'git commit -am "$(cat <<\'EOF\'\nFix "tax" (it\'s off)\n\nBody\nEOF\n)"', ['Fix "tax" (it\'s off)']),
        ("", "cd .. && git -C shop -c a.b=c commit -a -F - <<EOF\nFix\nEOF", ["Fix"]),
        ("", "cd . && git add . && git commit -m Fix && git push", ["Fix"]),
        ("rm -rf .git; git init -q", "git add . && git commit -m Root", ["Root"]),
        ("git checkout -q --detach", "git commit -am Loose", ["Loose"]),
        ("", "git commit -am One && echo 3 > a && git commit -am Two", ["One", "Two"]),
        ("", 'for n in 5 6 7; do echo $n > a; git commit -am "Set $n"; done', ["Set 5", "Set 6", "Set 7"]),
        ("", "git commit -m Unstaged; git commit -am Two", ["Two"]),
        ("", "git commit -a --amend --no-edit", ["First"]),
        ("", "bash -lc 'git commit -am \"--dry-run\" 2>&1 | tail -5'", ["--dry-run"]),
        ("", "git commit -am --dry-run", ["--dry-run"]),
        ("", "git commit -qam Fix && git log --oneline -2", ["Fix"]),
        ("", "git commit -qam Fix && git rev-parse HEAD", ["Fix"]),
        (OLD_LOG, "cat old.log; git commit -am Fix; cat old.log", ["Fix"]),
        ("", "seq 30000; git commit -am Fix; seq 30000; git push", ["Fix"]),
        (SIDE, "git cherry-pick side~1 side", ["Add-b", "Add-c"]),
        (f"{SIDE}; git merge -q side", "git revert --no-edit HEAD", ['Revert "Add-c"']),
        (FAILING_HOOK, "git add . && git commit -m Fix", []),
        (FAILING_HOOK, "git commit -am Fix && git push", []),
        (FAILING_HOOK, "git commit -am Fix 2>&1 | tail -3", []),
        (FAILING_HOOK, "git commit -qam Fix; git log --oneline -1", []),
        ("", "git commit -qm First; git log --oneline -1", []),
        ("", "git commit -am Fix --dry-run", []),
        (OLD_LOG, "git commit -m Old; cat old.log", []),
        (OLD_LOG, "git commit -m Fix || cat old.log", []),
        (OLD_LOG, "cat old.log; grep -h Old old.log # git commit", []),
        ("", "echo git commit; echo '[main 1234567] Fix'", []),
        ("", "git log --format='[main %h] %s'; git show", []),
        (SIDE, "git cherry-pick -n side", []),
        (SIDE, "git merge side", []),
    ],
)
def test_a_commit_counts_only_if_git_made_it(shell, before, command, subjects):
    shell(before)
    found = made(**shell(command))
    newest = shell(f"git log --reverse -{len(subjects)} --format=%H")["detail"].split()
    assert [subject for _, subject in found] == subjects
    assert all(sha and whole.startswith(sha) for (sha, _), whole in zip(found, newest, strict=True))


@pytest.mark.parametrize(
    ("before", "command", "subject"),
    [
        ("", "git commit -qam Fix", "Fix"),
        ("", "git commit -qam \"$(cat <<'EOF'\nFix\n\nBody\nEOF\n)\"", "Fix"),
        ("", 'git commit -am "$HOME" > /dev/null', ""),
        ("", "git rev-parse HEAD && git commit -qam Fix", "Fix"),
        ("", "git commit -qam Fix && git rev-parse HEAD~1", "Fix"),
        (SIDE, "git merge --no-ff side -m 'Merge side'", "Merge side"),
    ],
)
def test_a_commit_that_shows_no_hash_gets_none(shell, before, command, subject):
    shell(before)
    assert made(**shell(command)) == [("", subject)]


@pytest.mark.parametrize(
    ("command", "output", "ok", "is_made"),
    [
        ("gh pr create --fill", f"Creating pull request for tax into main\n\n{URL}\n", True, True),
        ("git push -u origin tax && gh pr create -t x", f"remote:  {URL[:-1]}new/tax\n{URL}", True, True),
        ("gh pr create -t x && gh pr merge --auto", f"{URL}\nerror: not allowed", False, True),
        ('url=$(gh pr create --fill) && echo "Opened $url"', f"Opened {URL}", True, True),
        ("gh pr create --fill", f"Output: {URL}", None, True),
        ("gh pr create --fill", EXISTS, False, False),
        ("gh pr create --fill || true", EXISTS, True, False),
        ("gh pr create --fill 2>&1 | tail -1", URL, True, False),
        ("gh pr create --fill 2>/dev/null || gh pr view --json url -q .url", URL, True, False),
        (f"gh pr create --dry-run -b '{URL}'", URL, True, False),
        ("gh pr view 7", f"url:\t{URL}\n{URL}", True, False),
        ("gh pr edit 7 -t x", URL, True, False),
        (f"echo gh pr create {URL}", URL, True, False),
        ("gh pr create --fill", "javascript://github.com/acme/shop/pull/7", True, False),
    ],
)
def test_a_pull_request_counts_only_if_it_is_new(command, output, ok, is_made):
    assert made(cmd=command, detail=output, ok=ok) == [(URL, "")] * is_made


def test_a_cut_neither_loses_a_url_nor_shortens_it():
    def call(before):
        return {"cmd": "gh pr create --fill", "detail": f"{'.' * before}\n{URL}123\n{'. ' * FIELD_BYTES}", "ok": True}

    cut = clean({"session": "s", **call(FIELD_BYTES // 2)}, Masker())["detail"].index("\n[…")
    for before in (*range(cut - len(URL) - 6, cut + 2), cut - 1000, cut + 1000, FIELD_BYTES // 2):
        assert made(**call(before)) == [(f"{URL}123", "")]


def test_a_call_that_never_ran_made_nothing():
    assert results(cmd="git commit -qm Fix", facts={"outcome": "denied"}) == []
    assert results(cmd="git commit -qm Fix", kind="wait", ok=True) == []
    assert made(cmd="git commit -qm Fix", facts={"pending": True}) == []
    assert made(cmd="git commit -qm Fix", ok=True, facts={"detached": True}) == []
