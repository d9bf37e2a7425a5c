"""Metrics that move before load does: finding them, and correcting a forecast by what they foretell."""
