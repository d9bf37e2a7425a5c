"""The text of a file, and of its cells."""

import json
import logging
import re
import unicodedata
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from loadsel.errors import InputError

note = logging.getLogger("loadsel").warning  # tells the user what was skipped or assumed

_FENCED = re.compile(r"\s*```\w*\n(.*\n)```\s*", re.DOTALL)
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00\u200b\ufeff]")


def read_bytes(path: Path) -> bytes:
    """The content of a file, decompressed if its name ends in .gz."""
    try:
        with pa.input_stream(path, "gzip" if path.suffix.lower() == ".gz" else None) as stream:
            return bytes(stream.read())
    except OSError as error:
        raise InputError(f"this cannot be read ({error}); check that the file is whole") from None


def decoded(content: bytes) -> str:
    """UTF-8 or UTF-16 as text, with plain line ends and no code fence."""
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8; save the file as UTF-8") from None
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text


def plain_text(text: str) -> str:
    """Text without the differences that no reader can see."""
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).replace("\xa0", " ")


def tidy(name: str) -> str:
    return plain_text(name).strip()


def tidy_names(column: pa.ChunkedArray) -> pa.Array:
    """A column as tidy text, with null for empty cells."""
    names = pc.dictionary_encode(column.cast(pa.string())).combine_chunks()
    return pa.array([tidy(name) or None for name in names.dictionary.to_pylist()], pa.string()).take(
        names.indices
    )


def is_text(column: pa.ChunkedArray) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def cell_error(name: str, column: pa.ChunkedArray, cell: str | None, problem: str) -> InputError:
    """An error about the first row that holds `cell`."""
    row = pc.index(column.is_null(), True) if cell is None else pc.index(column, cell)
    shown = "an empty cell" if cell is None else f"{cell!r:.60}"
    return InputError(f"{name}: {shown} in data row {row.as_py() + 1} {problem}")
