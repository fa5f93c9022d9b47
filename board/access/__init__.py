"""Who is calling, and what they may do. docs/security.md has the reasons."""
