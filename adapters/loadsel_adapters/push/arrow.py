"""Rows from an Arrow stream, which is sized up before it is unpacked: 2 KB of it can hold 64 MB."""

import struct

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.errors import LimitError
from loadsel.telemetry.validation import MAX_BODY, check_body_size, check_table_size

ARROW_STARTS = (b"\xff\xff\xff\xff", b"ARROW1")
_FILE_PREFIX = b"ARROW1\0\0"  # the file format is this, a stream and a footer

# Positions of fields in the tables of Arrow's Message.fbs.
_MESSAGE_HEADER, _DICTIONARY_DATA, _BATCH_BUFFERS, _BATCH_COMPRESSION = 2, 1, 2, 3


def read_arrow_rows(body: bytes, company: int = 1) -> pa.Table:
    """When `company` bodies are read together, each gets only that fraction of every limit."""
    body = body.removeprefix(_FILE_PREFIX)
    try:
        check_body_size(
            company * sum(map(_unpacked_size, pa.ipc.MessageReader.open_stream(pa.BufferReader(body))))
        )
    except struct.error:
        raise ValueError("the Arrow stream is damaged") from None
    reader = pa.ipc.open_stream(body, options=pa.ipc.IpcReadOptions(use_threads=False))
    others = [(n, field) for n, field in enumerate(reader.schema) if not pa.types.is_primitive(field.type)]
    for _, field in others:
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if kind.num_fields or pa.types.is_dictionary(kind):
            raise LimitError("nesting", f"{field.name:.60}: give numbers or text, not {field.type!s:.60}")
    rows = reader.read_all()
    check_table_size(company * rows.num_rows, rows.num_columns)
    text = sum(_shared_text_size(chunk) for n, _ in others for chunk in rows[n].chunks)
    check_body_size(company * text // 4)  # names repeat, so allow them more
    rows.validate(full=True)
    return rows


def _shared_text_size(column: pa.Array) -> int:
    """The bytes of a column whose rows can point at the same text, once each has its own copy."""
    if pa.types.is_string_view(column.type) or pa.types.is_binary_view(column.type):
        return int(np.frombuffer(column.buffers()[1], np.uint32, 4 * len(column))[::4].sum())
    if not pa.types.is_dictionary(column.type) or pa.types.is_primitive(column.type.value_type):
        return 0
    if (size := _shared_text_size(column.dictionary)) > MAX_BODY:
        return size
    column.validate(full=True)
    lengths = pc.binary_length(column.dictionary.cast(pa.large_binary()))
    return int(pc.sum(lengths.take(column.indices), min_count=0).as_py())


def _unpacked_size(message: pa.ipc.Message) -> int:
    """pyarrow does not tell, so this reads the length that begins each compressed buffer."""
    if message.type not in ("record batch", "dictionary") or message.body is None:
        return 0
    metadata = message.metadata.to_pybytes()
    batch = _child(metadata, struct.unpack_from("<I", metadata)[0], _MESSAGE_HEADER)
    if message.type == "dictionary":
        batch = _child(metadata, batch, _DICTIONARY_DATA)
    if not _child(metadata, batch, _BATCH_COMPRESSION):
        return int(message.body.size)
    buffers = _child(metadata, batch, _BATCH_BUFFERS)
    spans = metadata[buffers + 4 :][: 16 * struct.unpack_from("<I", metadata, buffers)[0]]
    return sum(
        max(length, struct.unpack_from("<q", message.body, offset)[0])
        for offset, length in struct.iter_unpack("<QQ", spans)
        if length
    )


def _child(flatbuffer: bytes, table: int, field: int) -> int:
    """Where a table's field points, or 0 if the field is absent."""
    layout = table - struct.unpack_from("<i", flatbuffer, table)[0]
    if 4 + 2 * field >= struct.unpack_from("<H", flatbuffer, layout)[0]:
        return 0
    offset = struct.unpack_from("<H", flatbuffer, layout + 4 + 2 * field)[0]
    return int(offset and table + offset + struct.unpack_from("<I", flatbuffer, table + offset)[0])
