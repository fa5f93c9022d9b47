"""What the parsers and hook handlers of several agents have in common."""
