"""Plan the servers that each pool will need in each hour after a recording's end.

TRACE is a file, several, a folder, or the URL of a Prometheus.
"""

from pathlib import Path
from typing import Any

import click

from loadsel.settings import Settings
from loadsel_daemon.cli._options import recording_options, settings_options
from loadsel_daemon.config import CalendarSettings


@click.command(help=__doc__)
@recording_options
@click.option("--ahead", default="7d", show_default=True, help="How far to plan, up to 14d.")
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="A folder for results."
)
@settings_options(Settings, CalendarSettings)
def command(ahead: str, out: Path, **options: Any) -> None:
    # Imported late, so that help is quick.
    from loadsel.advisor import Advisor
    from loadsel.capacity_plan import hours_ahead
    from loadsel.report.plan import plan_report, plan_summary
    from loadsel_adapters.export.plan_files import write_plan
    from loadsel_daemon.cli._recordings import load_recording
    from loadsel_daemon.cli._replays import settings_for, show_table

    hours_ahead(ahead)  # refuse before the recording is read
    trace, config = load_recording(options)
    settings, notes = settings_for(trace, config)
    for note in notes:
        click.echo(note, err=True)
    advisor = Advisor(settings)
    advisor.ingest(trace)
    plan = advisor.capacity_plan(ahead)
    write_plan(out, plan, plan_report(plan))
    show_table(*plan_summary(plan))
    click.echo(f"The plan is in {out}; open {out / 'report.html'}")
