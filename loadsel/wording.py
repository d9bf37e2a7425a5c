"""Numbers and lists as people read them, in reasons and on pages."""

import math


def format_number(value: float | None) -> str:
    """Three significant digits, or all the whole ones. A dash stands for an unknown value."""
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def counted(count: float, noun: str) -> str:
    number = format_number(count)
    return f"{number} {noun}" if number == "1" else f"{number} {noun}s"


def listed(names: list[str], most: int | None = 8) -> str:
    """The first few names, and how many more there are."""
    more = len(names[most:]) if most else 0
    return ", ".join(names[:most]) + (f" and {more:,} more" if more else "")


def printable(text: str) -> str:
    """Names come from outside, so their control characters must not reach a terminal."""
    return text if text.isprintable() else repr(text)[1:-1]
