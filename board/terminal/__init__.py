"""The tmux pane in which an agent runs: finding it, going to it, reading its screen and typing there."""
