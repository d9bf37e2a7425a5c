"""A block as a Parquet file: a row for each server and step, and a float32 column for each metric."""

import json
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from loadsel.telemetry.blocks import Block
from loadsel.telemetry.rows import POOL, SERVER, TIMESTAMP, UTC_TIME

_LABELS = (TIMESTAMP, SERVER, POOL)
_GRID, _CHECKSUM = b"loadsel.grid", b"loadsel.checksum"


def write_block(file: IO[bytes], block: Block, step: int) -> None:
    steps, rows = np.arange(block.first, block.end), np.arange(len(block.pools))
    labels = [
        pa.array(np.tile(steps * step, len(rows)), UTC_TIME),
        *(names.dictionary_encode().take(rows.repeat(len(steps))) for names in (block.servers, block.pools)),
    ]
    fields = [pa.field(name, column.type) for name, column in zip(_LABELS, labels, strict=True)]
    fields += [pa.field(name, pa.float32(), nullable=False) for name in block.metrics]
    grid = json.dumps([step, block.first, block.end]).encode()
    schema = pa.schema(fields, {_GRID: grid, _CHECKSUM: _checksum(grid, list(block.metrics))})
    table = pa.table([*labels, *(cells.ravel() for cells in block.metrics.values())], schema=schema)
    pq.write_table(
        table,
        file,
        row_group_size=len(table),
        compression="lz4",
        use_dictionary=list(_LABELS),
        write_statistics=False,
        write_page_checksum=True,
    )


class BlockFile:
    """Opening reads only the footer."""

    def __init__(self, path: Path) -> None:
        self._file = pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False)
        schema = self._file.schema_arrow
        self.metrics: list[str] = schema.names[len(_LABELS) :]
        if schema.metadata[_CHECKSUM] != _checksum(schema.metadata[_GRID], self.metrics):
            raise ValueError("the footer fails its checksum")
        self.step, self.first, self.end = map(int, json.loads(schema.metadata[_GRID]))

    def read(self, wanted: Collection[str] | None = None) -> Block:
        places = [n for n, name in enumerate(self.metrics, len(_LABELS)) if wanted is None or name in wanted]
        # By position, as a dot in a name would be taken for a path.
        table = self._file.reader.read_all(column_indices=[1, 2, *places], use_threads=False)
        width = self.end - self.first
        rows = np.arange(0, self._file.metadata.num_rows, width)
        servers, pools = (
            table[name].combine_chunks().take(rows).cast(pa.string()) for name in (SERVER, POOL)
        )
        metrics = {name: np.asarray(table[name]).reshape(len(rows), width) for name in table.column_names[2:]}
        return Block(self.first, self.end, servers, pools, metrics)


def _checksum(grid: bytes, metrics: list[str]) -> bytes:
    """Parquet checks its pages, but not its footer."""
    return b"%d" % zlib.crc32(grid + json.dumps(metrics).encode())
