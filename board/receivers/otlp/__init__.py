"""Receives OpenTelemetry over HTTP. `receiver.py` describes the steps."""
