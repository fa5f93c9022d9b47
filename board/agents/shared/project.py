"""Finds the git repository that a folder belongs to, also from a subfolder or a worktree."""

from pathlib import Path

from board.system.files import open_private


def project_of(cwd: str) -> str | None:
    """Returns the repository's name. With None, the row shows the folder's own name."""
    folder = Path(cwd)
    if not folder.is_absolute():
        return None
    try:
        # The home folder is skipped, or a dotfiles repository there would own every folder.
        for root in (root for root in (folder, *folder.parents) if root != Path.home()):
            if (root / ".git").is_dir():
                return root.name
            if (root / ".git").is_file():
                return _main_checkout(root)
    except (OSError, ValueError, RuntimeError):
        pass
    return None


def _main_checkout(root: Path) -> str:
    with open(root / ".git", "rb", opener=open_private) as file:
        pointer = file.read(4096).decode(errors="replace").strip().removeprefix("gitdir: ")
    repository, is_worktree, _ = pointer.replace("\\", "/").rpartition("/worktrees/")
    if not is_worktree:
        return root.name
    shared = (root / repository).resolve()
    return shared.parent.name if shared.name.startswith(".") else shared.name.removesuffix(".git")
