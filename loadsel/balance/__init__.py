"""Advice: how many servers to run, where to send logins, and whom to move."""
