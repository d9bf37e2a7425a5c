"""The body of `POST /v1/samples`: a JSON array, JSON Lines or an Arrow stream."""

import json

import pyarrow as pa
import pyarrow.json

from loadsel.errors import InputError

ARROW_STREAM = "application/vnd.apache.arrow.stream"
_ADVICE = 'send a JSON array or JSON Lines of rows such as {"server": "eu-1", "players": 120}'


def read_pushed_rows(body: bytes, content_type: str) -> pa.Table:
    try:
        if content_type == ARROW_STREAM:
            rows = pa.ipc.open_stream(body).read_all()
            rows.validate(full=True)
            return rows
        return _read_json(body)
    except (pa.ArrowException, OSError, ValueError, TypeError, OverflowError) as error:
        raise InputError(f"body: {str(error).splitlines()[0]:.160}; {_ADVICE}") from None


def _read_json(body: bytes) -> pa.Table:
    if body.lstrip().startswith(b"["):
        body = "\n".join(map(json.dumps, json.loads(body))).encode() or b"\n"
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(body) + 1)
    return pyarrow.json.read_json(pa.BufferReader(body), options)
