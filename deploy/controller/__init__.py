"""Sizes a Deployment as loadsel advises, and removes only empty pods. See docs/scalers.md."""
