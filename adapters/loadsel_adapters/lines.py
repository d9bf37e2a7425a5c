"""What the parsers of line formats share."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Array, Mask

_FORMS = {
    pa.float64(): r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$",
    pa.int64(): r"^-?(\d{1,18}|[0-8]\d{18})$",
}


def numbers_in(cells: pa.Array, kind: pa.DataType) -> tuple[Array, Mask]:
    """Binary cells as numbers, with 0 for null, and which cells are not numbers."""
    try:
        return np.asarray(cells.view(pa.string()).cast(kind).fill_null(0)), np.zeros(len(cells), bool)
    except (pa.ArrowInvalid, UnicodeDecodeError):
        is_number = pc.match_substring_regex(cells, _FORMS[kind]).fill_null(True)
        numbers = pc.if_else(is_number, cells, None).view(pa.string()).cast(kind)
        return np.asarray(numbers.fill_null(0)), ~np.asarray(is_number)


def pieces(split: pa.ListArray, position: int) -> pa.Array:
    """The piece at one position of each list, or null where the list is shorter."""
    offsets = np.asarray(split.offsets)
    wanted = offsets[:-1] + position
    return split.values.take(pa.array(wanted, mask=wanted >= offsets[1:]))


def content_lines(texts: list[bytes]) -> tuple[pa.Array, Array]:
    """The trimmed lines that are neither blank nor comments, and the text that each is from."""
    split = pc.split_pattern(pa.array(texts, pa.binary()), b"\n")
    lines = pc.ascii_trim_whitespace(split.values.view(pa.string())).view(pa.binary())
    kept = np.asarray(pc.and_not(pc.not_equal(lines, b""), pc.starts_with(lines, b"#")))
    return lines.filter(kept), np.asarray(pc.list_parent_indices(split))[kept]
