"""The sender's side: getting events and hook payloads to a board, also one that is down. Standard library only."""
