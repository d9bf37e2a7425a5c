"""Drives the engine over a recorded trace, and scores it."""
