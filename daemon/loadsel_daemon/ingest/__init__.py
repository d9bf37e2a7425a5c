"""From the sources to the store: one queue, the readers of pushes, and the pollers."""
