import os
import subprocess

from board.agents.shared.project import branch_at, project_facts

T = 1_700_000_000


def test_a_subfolder_or_worktree_belongs_to_its_repository(user_home):
    for folder in (".git", "shop/.git/worktrees/fix", "shop/docs", "shop-fix/src", "notes", "other/shop/.git"):
        (user_home / folder).mkdir(parents=True)
    (user_home / "shop-fix/.git").write_text(f"gitdir: {user_home}/shop/.git/worktrees/fix\n")
    shop, other = ({"project": "shop", "repository": str(user_home / name)} for name in ("shop", "other/shop"))
    folders = ("shop/docs", "shop-fix/src", "other/shop", "notes")
    assert [project_facts(str(user_home / name)) for name in folders] == [shop, shop, other, {}]


def test_the_branch_at_a_past_time_comes_from_the_reflog(tmp_path):
    def git(at, command):
        dated = os.environ | {"GIT_COMMITTER_DATE": f"{T + at} +0000"}
        author = ["-c", "user.name=Nell", "-c", "user.email=nell@example.test"]
        subprocess.run(["git", *author, *command.split()], cwd=tmp_path, env=dated, check=True, capture_output=True)

    git(0, "init -b main")
    git(10, "commit --allow-empty -m one")
    git(20, "checkout -b fix/cart")
    git(30, "checkout --detach")
    git(40, "checkout main")
    branches = [branch_at(str(tmp_path), T + at) for at in (5, 15, 20.5, 25, 35, 45)]
    assert branches == ["", "main", "", "fix/cart", "", "main"]
    (tmp_path / ".git/logs/HEAD").unlink()
    assert branch_at(str(tmp_path), T + 45) == ""
