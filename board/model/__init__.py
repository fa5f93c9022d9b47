"""Events, identity and the fold: pure functions with no I/O."""
