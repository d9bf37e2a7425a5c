"""Self-contained HTML pages. A template in `templates/` extends `page.html`, which holds the style."""

import math
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from loadsel.times import format_duration, format_time
from loadsel.wording import counted, format_number


def render_page(template: str, title: str, **values: object) -> str:
    """Fill in a template. All text is escaped, except `Markup` such as charts."""
    return _environment().get_template(template).render(title=title, **values)


def format_percent(share: float | None, digits: int = 1) -> str:
    return format_number(None) if share is None or math.isnan(share) else f"{share:.{digits}%}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("loadsel.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=format_number, percent=format_percent, duration=format_duration, time=format_time
    )
    environment.globals.update(counted=counted)
    return environment
