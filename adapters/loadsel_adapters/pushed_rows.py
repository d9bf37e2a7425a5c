"""The body of `POST /v1/samples`: a JSON array, JSON Lines or an Arrow stream."""

import pyarrow as pa

from loadsel.errors import InputError
from loadsel_adapters.pushed_arrow import ARROW_STARTS, read_arrow_rows
from loadsel_adapters.pushed_json import read_json_rows

ARROW_STREAM = "application/vnd.apache.arrow.stream"
_ADVICE = 'send JSON, JSON Lines or an Arrow stream of rows such as {"server": "eu-1", "players": 120}'


def read_pushed_rows(body: bytes, content_type: str) -> pa.Table:
    is_arrow = content_type == ARROW_STREAM or body.startswith(ARROW_STARTS)
    try:
        return read_arrow_rows(body) if is_arrow else read_json_rows(body)
    except InputError:
        raise
    except (pa.ArrowException, OSError, EOFError, ValueError, OverflowError) as error:
        raise InputError(f"body: {' '.join(str(error).split()):.160}; {_ADVICE}") from None
