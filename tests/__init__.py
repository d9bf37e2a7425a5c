"""A package, so that `python -m tests.benchmarks.NAME` finds it before any stray `tests` of a dependency."""
