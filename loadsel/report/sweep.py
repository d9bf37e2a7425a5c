"""The index of several replays, which sets their findings side by side."""

from typing import NamedTuple

from loadsel.report.comparisons import Comparison
from loadsel.report.page import render_page
from loadsel.report.replay import described
from loadsel.settings import Settings
from loadsel.times import format_duration
from loadsel.wording import counted, format_number, listed

NO_CELL = format_number(None)


class Outcome(NamedTuple):
    """What is kept of a run once its files are written."""

    label: str
    folder: str
    settings: Settings
    tables: dict[str, Comparison]


def sweep_report(outcomes: list[Outcome], source: str) -> str:
    first, *others = (described(outcome.settings) for outcome in outcomes)
    return render_page(
        "runs.html",
        "loadsel replays",
        source=source,
        shared=[setting for setting in first if all(setting in other for other in others)],
        tables=side_by_side(outcomes),
        folders={outcome.label: outcome.folder for outcome in outcomes},
    )


def side_by_side(outcomes: list[Outcome]) -> list[tuple[str, Comparison]]:
    """Each kind of table, with loadsel's own rows from every run.

    Errors of another metric, or of means over another step, are not alike, so they get tables of their own.
    """
    groups: dict[tuple[str, str], dict[str, Comparison]] = {}
    for outcome in outcomes:
        measured = f" of {outcome.settings.load}, in steps of {format_duration(outcome.settings.step)}"
        for kind, table in outcome.tables.items():
            title = table.title + (measured if kind == "errors" else "")
            groups.setdefault((kind, title), {})[outcome.label] = table
    return [(kind, _merged(title, kind == "errors", tables)) for (kind, title), tables in groups.items()]


def _merged(title: str, is_by_horizon: bool, tables: dict[str, Comparison]) -> Comparison:
    """The first column is dropped where it would only say "loadsel". A run may lack one, such as the cost."""
    widest_first = sorted(tables.values(), key=lambda table: -len(table.headings))
    headings = [*dict.fromkeys(h for table in widest_first for h in table.headings[not is_by_horizon :])]
    rows, losses = [], []
    for label, table in tables.items():
        for row, lost in table.ours.items():
            cells = dict(zip(table.headings, table.rows[row], strict=True))
            rows.append([label, "yes" if lost else "no", *(cells.get(h, NO_CELL) for h in headings)])
            losses.append(lost)
    ranked = sorted(tables, key=lambda label: tables[label].figure[1])
    name, least = figure = tables[ranked[0]].figure
    low, high = format_number(least), format_number(tables[ranked[-1]].figure[1])
    spread = f"range from {low} ({ranked[0]}) to {high} ({ranked[-1]})"
    lost_runs = sum(table.lost for table in tables.values())
    return Comparison(
        title,
        ["Run", "A baseline wins", *headings],
        rows,
        f"{name} {spread if low != high else f'are {low} ({listed(ranked)})'}.",
        f"A baseline wins in {lost_runs} of {counted(len(tables), 'run')}.",
        dict(enumerate(losses)),
        figure,
    )
