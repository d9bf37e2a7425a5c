"""Write any supported recording as a Parquet trace.

TRACE is a file, several, a folder, or the URL of a Prometheus.
"""

from pathlib import Path
from typing import Any

import click

from loadsel.errors import InputError
from loadsel.settings import Settings
from loadsel.times import format_time
from loadsel_daemon.cli._options import recording_options, settings_options


@click.command(help=__doc__)
@recording_options
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@settings_options(Settings)
def command(out: Path, **options: Any) -> None:
    # Otherwise `convert *.csv`, with no output named, would overwrite the last recording.
    if out.suffix.lower() not in (".parquet", ".pq"):
        raise InputError(f"{out}: end the command with the file to write, as in trace.parquet")
    if any(out.resolve() == Path(source).resolve() for source in options["trace"]):
        raise InputError(f"{out}: this is also the recording; write to another file")
    # Imported late, so that help is quick.
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    from loadsel.telemetry.rows import SERVER, TIMESTAMP, batch_from_rows
    from loadsel_adapters.files.traces import trace_of
    from loadsel_daemon.cli._recordings import open_recording

    found, config = open_recording(options)
    trace = found if isinstance(found, pa.Table) else trace_of(found)
    if isinstance(found, pa.Table):
        batch_from_rows(trace, config)  # refuse now what a replay would
    unfinished = out.with_name(f".{out.name}.part")
    out.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(trace, unfinished, compression="zstd")
    unfinished.replace(out)
    span = (format_time(end.as_py()) for end in pc.min_max(trace[TIMESTAMP].cast(pa.int64())).values())
    servers = len(trace[SERVER].unique())
    click.echo(f"Wrote {out}. Rows: {len(trace):,}. Servers: {servers:,}. From {' to '.join(span)}.")
    click.echo(f"Columns: {', '.join(trace.column_names)}")
