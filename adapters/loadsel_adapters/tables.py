"""A table, from a file."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from loadsel.errors import InputError


def read_table(path: Path) -> pa.Table:
    try:
        return pq.read_table(path)
    except (pa.ArrowException, OSError):
        raise InputError(f"{path}: this cannot be read as Parquet; give a Parquet file") from None
