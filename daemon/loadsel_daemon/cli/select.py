"""Rank the columns of a table by what they say about one of them."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import click
import pyarrow as pa
from rich.console import Console
from rich.table import Table
from rich.text import Text

from loadsel.errors import InputError
from loadsel.selection.methods import SELECTION_METHODS
from loadsel.selection.table import USUAL_COUNT, RankedTable, rank_table
from loadsel.wording import listed, printable
from loadsel_adapters.files.names import TIME, find, plain, spelled
from loadsel_adapters.files.settings import DateOrder, DecimalMark
from loadsel_adapters.files.tables import read_table
from loadsel_adapters.files.text import is_text
from loadsel_adapters.files.timestamps import stamps_in

RUNNERS_UP = 5
MAYBE_DURATIONS = ("time", "ts", "ds")


@click.command(help=__doc__)
@click.argument("table", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--target", required=True, metavar="COLUMN", help="The column to explain.")
@click.option("--method", type=click.Choice(list(SELECTION_METHODS)), default="td-svm-rfe", show_default=True)
@click.option(
    "-k",
    "count",
    type=click.IntRange(1),
    metavar="N",
    help=f"How many columns to keep. Without it the method decides, or keeps {USUAL_COUNT} if it cannot.",
)
@click.option(
    "--task",
    type=click.Choice(["auto", "classification", "regression"]),
    default="auto",
    help="Whether the target is classes or a quantity. Text and a few whole numbers are taken as classes.",
)
@click.option("--ignore", multiple=True, metavar="COLUMN", help="A column to leave out. Repeatable.")
@click.option(
    "--time",
    metavar="COLUMN",
    help="The column that orders the rows in time. [default: one with a usual name]",
)
@click.option(
    "--table", "part", metavar="NAME", help="The table, sheet or JSON path, if the file has several."
)
@click.option("--dates", type=click.Choice(get_args(DateOrder)), help="How to read 01/02/26.")
@click.option("--decimal", type=click.Choice(get_args(DecimalMark)), help="The decimal mark, as in 1,234.")
@click.option(
    "--gap", type=click.IntRange(0), default=0, metavar="ROWS", help="Rows between training and tests."
)
@click.option(
    "--seed", "random_state", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", show_default=True
)
@click.option("--json", "as_json", is_flag=True, help="Print every column's rank as JSON.")
def command(
    table: Path,
    target: str,
    method: str,
    time: str | None,
    part: str | None,
    dates: DateOrder | None,
    decimal: DecimalMark | None,
    as_json: bool,
    **options: Any,
) -> None:
    rows = read_table(table, decimal, part)
    target, time = spelled(rows.column_names, target), time and spelled(rows.column_names, time)
    options["ignore"] = [spelled(rows.column_names, name) for name in options["ignore"]]
    named, time = time, time or _time_column(rows, {target, *options["ignore"]})
    if time and (place := rows.schema.get_field_index(time)) >= 0 and is_text(rows[place]) and len(rows):
        try:
            stamps = stamps_in(time, rows[place], dates)
        except InputError as error:
            raise InputError(
                f"{error}" if named else f"{error}; or leave the column out with --ignore"
            ) from None
        rows = rows.set_column(place, time, pa.array(stamps.time))
    ranked = rank_table(rows, target, method, time=time, **options)
    if as_json:
        click.echo(json.dumps({"method": method, "target": target, **_document(ranked)}, indent=2))
    else:
        _show(ranked, method, target)


def _time_column(rows: pa.Table, taken: set[str]) -> str | None:
    """A column of numbers that is merely called `time` may well be a duration, and is ranked."""
    dated = [
        name
        for name, column in zip(rows.column_names, rows.columns, strict=True)
        if is_text(column) or pa.types.is_temporal(column.type) or plain(name) not in MAYBE_DURATIONS
    ]
    return find([name for name in dated if name not in taken], TIME)


def _document(ranked: RankedTable) -> dict[str, Any]:
    document = asdict(ranked)
    columns, kept, scores = (document.pop(key) for key in ("columns", "kept", "scores"))
    ranking = [
        {"rank": place + 1, "column": name, "selected": place < kept, "score": scores and scores[place]}
        for place, name in enumerate(columns)
    ]
    return {"selected": columns[:kept], "ranking": ranking, **document}


def _show(ranked: RankedTable, method: str, target: str) -> None:
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    order = f" ordered by {printable(ranked.ordered_by)}" if ranked.ordered_by else ""
    console.print(
        f"{SELECTION_METHODS[method].title} keeps {ranked.kept:,} of {len(ranked.columns):,} columns"
        f" for {printable(target)} ({ranked.task}, {ranked.rows:,} rows{order})."
    )
    table = Table(box=None)
    table.add_column("Rank", justify="right")
    table.add_column("Column", overflow="fold")
    table.add_column("Kept")
    if ranked.scores:
        table.add_column("Score", justify="right")
    for place, name in enumerate(ranked.columns[: ranked.kept + RUNNERS_UP]):
        score, kept = [f"{ranked.scores[place]:.3f}"] if ranked.scores else [], place < ranked.kept
        table.add_row(
            str(place + 1),
            Text(printable(name)),
            "yes" if kept else "no",
            *score,
            style="" if kept else "dim",
        )
    console.print(table)
    if ranked.may_be_luck:
        console.print("No column did better than noise would, so this ranking may be luck.")
    if ranked.classes:
        console.print(f"Classes: {_counted(ranked.classes)}")
    for reason in dict.fromkeys(ranked.skipped.values()):
        names = [name for name, why in ranked.skipped.items() if why == reason]
        console.print(f"Left out as {reason}: {printable(listed(names))}")
    if ranked.filled:
        console.print(f"Gaps filled with the median: {_counted(ranked.filled)}")
    if ranked.rows_without_target:
        console.print(f"Rows left out for having no target: {ranked.rows_without_target:,}")


def _counted(counts: dict[str, int]) -> str:
    return printable(listed([f"{name} ({count:,})" for name, count in counts.items()]))
