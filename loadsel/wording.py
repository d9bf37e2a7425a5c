"""Numbers as people read them, in reasons and on pages."""

import math


def format_number(value: float | None) -> str:
    """Three significant digits, or all the whole ones. A dash stands for an unknown value."""
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def counted(count: float, noun: str) -> str:
    number = format_number(count)
    return f"{number} {noun}" if number == "1" else f"{number} {noun}s"
