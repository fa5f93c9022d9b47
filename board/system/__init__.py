"""What the board needs of the machine: its home folder, settings, lock, file watching and worker processes."""
