"""Add a recording to the daemon's stored history.

TRACE is a file, several, a folder, or the URL of a Prometheus. Stop the daemon first, and give the settings
that it runs with. What is stored already stays as it is, so it is safe to import a recording again.
"""

import logging
from contextlib import closing
from typing import Any

import click

from loadsel.settings import Settings
from loadsel.times import format_duration
from loadsel.wording import counted
from loadsel_daemon.cli._options import recording_options, setting_flags, settings_options
from loadsel_daemon.config import ServerSettings, load_config


@click.command(help=__doc__)
@recording_options
@setting_flags({"state": ServerSettings.model_fields["state"]})
@settings_options(Settings)
def command(**options: Any) -> None:
    # Imported late, so that help is quick.
    from loadsel.telemetry.batch import trimmed
    from loadsel.telemetry.validation import check_metrics, check_pools, limit_error
    from loadsel_daemon.cli._recordings import load_recording
    from loadsel_daemon.service import wall_clock
    from loadsel_daemon.state.archive import stored_step
    from loadsel_daemon.state.folder import Folder, log
    from loadsel_daemon.state.store import StateStore

    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    config = load_config({name: options[name] for name in options.keys() - {"trace", "since", "until"}})
    with closing(Folder(config.state)) as folder:
        if "step" not in config.model_fields_set and (step := stored_step(folder, folder.history)):
            options["step"] = format_duration(step)
    trace, config = load_recording(options)
    check_metrics(trace["metric"].unique().to_pylist(), config, with_limits=False)
    check_pools(trace, config.changed(events=[]))  # an event's pool may be in other history
    with closing(StateStore(config.state, config)) as store:
        advisor = store.load(now := wall_clock())
        store.first_cycle(advisor, now)
        store.checkpoint(advisor)
        is_stored = store.archive.holds(trace)
        trace = trimmed(trace.filter(~is_stored))
        advisor.make_room(trace, now)
        trace, violations = advisor.validate(trace, now)
        advisor.ingest(trace)
        advisor.cycle(now)
        store.checkpoint(advisor)
    if violations:
        raise limit_error(violations, len(trace))
    click.echo(f"Imported {counted(len(trace), 'sample')} into {store.folder.path}.")
    if is_stored.any():
        click.echo(f"Left out {counted(int(is_stored.sum()), 'sample')}, in steps that are stored already.")
