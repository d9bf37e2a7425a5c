"""Many replays side by side."""

from typing import NamedTuple

from loadsel.report.comparisons import Comparison
from loadsel.report.page import render_page


class Outcome(NamedTuple):
    """What is kept of a run once its files are written."""

    label: str
    folder: str
    tables: dict[str, Comparison]


def side_by_side(outcomes: list[Outcome]) -> dict[str, Comparison]:
    """Each table of the runs' reports, with loadsel's own rows from every run."""
    merged = {}
    for kind in dict.fromkeys(kind for outcome in outcomes for kind in outcome.tables):
        tables = {outcome.label: outcome.tables[kind] for outcome in outcomes if kind in outcome.tables}
        first = next(iter(tables.values()))
        is_by_horizon = kind == "errors"  # the others have a row for each policy, and loadsel's is first
        rows = [
            [label, *row]
            for label, table in tables.items()
            for row in (table.rows if is_by_horizon else [table.rows[0][1:]])
        ]
        lost = sum(table.lost for table in tables.values())
        verdict = f"A baseline wins in {lost} of {len(tables)} runs."
        headings = ["Run", *(first.headings if is_by_horizon else first.headings[1:])]
        merged[kind] = Comparison(first.title, headings, rows, verdict, bool(lost))
    return merged


def runs_report(outcomes: list[Outcome]) -> str:
    folders = {outcome.label: outcome.folder for outcome in outcomes}
    return render_page("runs.html", "loadsel replays", tables=side_by_side(outcomes), folders=folders)
