"""What destroys stored data, and only when the owner asks: forgetting, pruning and scrubbing."""
