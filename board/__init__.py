"""The agent activity board. Its submodules are private; see docs/architecture.md for what is public."""

__version__ = "0.1.0"
