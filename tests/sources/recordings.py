"""Reading a recording as the commands do."""

import pyarrow as pa

from loadsel_adapters.files.settings import FileSettings
from loadsel_adapters.files.traces import read_recording, trace_of

T = 1_773_424_800  # 2026-03-13T18:00:00Z


def trace(*paths, **settings):
    found = read_recording(paths, FileSettings.checked(settings))
    rows = (found if isinstance(found, pa.Table) else trace_of(found)).to_pylist()
    return sorted(
        (row | {"timestamp": row["timestamp"].timestamp()} for row in rows),
        key=lambda row: (row["timestamp"], row["server"]),
    )
