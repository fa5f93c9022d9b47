"""The sessions in memory, and every way in which they are written, loaded, indexed and deleted."""
