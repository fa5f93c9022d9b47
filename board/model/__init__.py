"""Events, identity, revisions, the fold, masking and prices. Nothing here does I/O."""
