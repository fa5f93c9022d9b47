"""Starting things: a labelled command, for `board run`, and the daemon at login, for `board service`."""
