"""Charts and pages, as text."""
