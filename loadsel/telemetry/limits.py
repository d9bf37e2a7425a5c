"""Limits on live telemetry. Each is well above what a real fleet brings."""

LARGEST_BODY = 64 << 20
