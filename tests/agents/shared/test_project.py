from board.agents.shared.project import project_of


def test_a_subfolder_or_worktree_belongs_to_its_repository(user_home):
    for folder in (".git", "shop/.git/worktrees/fix", "shop/docs", "shop-fix/src", "notes"):
        (user_home / folder).mkdir(parents=True)
    (user_home / "shop-fix/.git").write_text(f"gitdir: {user_home}/shop/.git/worktrees/fix\n")
    assert [project_of(str(user_home / name)) for name in ("shop/docs", "shop-fix/src", "notes")] == [
        "shop",
        "shop",
        None,
    ]
