"""Advice and replays, in the forms that other programs read."""
