"""Follows agents that keep their sessions in databases, or in files that they rewrite."""
