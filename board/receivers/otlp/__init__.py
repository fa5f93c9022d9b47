"""Receives OpenTelemetry over HTTP. `receiver.py` describes the steps.

The names here are those that the routes need before protobuf is imported.
"""

from typing import Literal

Signal = Literal["traces", "logs", "metrics"]


class Malformed(ValueError):
    """The body is not an OTLP request at all."""
