"""Reading a body: within its endpoint's limit, and within a budget for the memory of all uploads."""

import asyncio
import gzip
import io
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import cramjam
from aiohttp import StreamReader, web

from loadsel.errors import InputError, TooLargeError
from loadsel.telemetry.validation import MAX_BODY
from loadsel_daemon.errors import RefusalError, UnavailableError

KIB, MIB = 1 << 10, 1 << 20
_REMOTE_WRITE = "/api/v1/write"
# Sizes once decompressed. A format that is parsed into objects takes many times its size, and so gets less.
INTAKE_LIMITS = {
    "/v1/samples": MAX_BODY,
    "/write": MAX_BODY,
    "/api/v2/write": MAX_BODY,
    _REMOTE_WRITE: 16 * MIB,
    "/v1/metrics": 4 * MIB,
}
OTHER_LIMITS = {"/v1/agones": 320 * KIB}  # Kubernetes allows an object 256 KiB of annotations
DEFAULT_LIMIT = 16 * KIB

MAX_HELD = 2 * MAX_BODY  # bytes in all the bodies of telemetry being handled
SMALL, RESERVE = MIB, 32 * MIB  # small bodies may use this much more, so large ones cannot keep them out
MAX_SILENCE_SECONDS = 30  # within one upload
SLOW_SECONDS = 2  # an upload that has taken longer is cut off if its memory is needed
_QUICK = 256 * KIB  # inflating this much takes less time than handing it to a thread

_inflater = ThreadPoolExecutor(1, "inflate")  # one, as each result may be as large as the limit


@dataclass(eq=False)
class Upload:
    content: StreamReader
    size: int = 0
    began: float = field(default_factory=time.monotonic)


class Budget:
    """The memory that bodies of telemetry hold. Scalers and controls are no part of it."""

    def __init__(self) -> None:
        self.size = 0
        self._uploads: dict[Upload, None] = {}  # oldest first

    def hold(self, upload: Upload, size: int) -> None:
        most = MAX_HELD + (RESERVE if size <= SMALL else 0)
        while self.size - upload.size + size > most:
            if not (slow := self._slowest(upload)):
                raise UnavailableError("overload", "too many large requests at once; send this again shortly")
            slow.content.set_exception(TimeoutError())
            self.release(slow)
        self.size += size - upload.size
        upload.size, self._uploads[upload] = size, None

    def release(self, upload: Upload) -> None:
        self._uploads.pop(upload, None)
        self.size -= upload.size
        upload.size = 0

    def _slowest(self, but: Upload) -> Upload | None:
        before = min(but.began, time.monotonic() - SLOW_SECONDS)
        return next(
            (each for each in self._uploads if each.began < before and not each.content.is_eof()), None
        )


BUDGET = web.AppKey("budget", Budget)
UPLOAD = web.RequestKey("upload", Upload)


async def read_body(request: web.Request) -> bytes:
    """The body, with any gzip or deflate undone, within the limit on its size. Snappy is left as it is."""
    encoding = request.headers.get("Content-Encoding", "").strip().lower()
    if encoding not in ("", "identity", "snappy", "gzip", "deflate"):
        raise RefusalError(415, "encoding", f"Content-Encoding: give gzip or none, not {encoding!r:.40}")
    _check_size(request, request.content_length or 0)
    body = await _receive(request)
    if encoding in ("gzip", "deflate"):
        body = await _inflated(body, encoding, _limit(request))
        _hold(request, len(body))
    if request.path == _REMOTE_WRITE:
        with suppress(cramjam.DecompressionError):  # its reader will explain
            _check_size(request, cramjam.snappy.decompress_raw_len(body))
    return body


def _limit(request: web.Request) -> int:
    return INTAKE_LIMITS.get(request.path) or OTHER_LIMITS.get(request.path, DEFAULT_LIMIT)


def _check_size(request: web.Request, size: int) -> None:
    if size > (limit := _limit(request)):
        shown = f"{limit // MIB} MiB" if limit >= MIB else f"{limit // KIB} KiB"
        raise TooLargeError(f"body: the limit of {request.path} is {shown}, unpacked; send less at a time")


def _hold(request: web.Request, size: int) -> None:
    _check_size(request, size)
    if request.path in INTAKE_LIMITS:
        request.app[BUDGET].hold(request[UPLOAD], size)


async def _receive(request: web.Request) -> bytes:
    body = io.BytesIO()
    try:
        while not request.content.at_eof():
            async with asyncio.timeout(None if request.content.is_eof() else MAX_SILENCE_SECONDS):
                body.write(await request.content.readany())
            _hold(request, body.tell())
        return body.getvalue()
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        raise RefusalError(408, "unfinished", "body: the upload stopped part way; send it again") from None
    finally:
        body.close()  # the stream keeps its exception, and with that this frame


async def _inflated(body: bytes, encoding: str, limit: int) -> bytes:
    if len(body) <= _QUICK and len(inflated := _inflate(body, encoding, _QUICK)) <= _QUICK:
        return inflated
    return await asyncio.get_running_loop().run_in_executor(_inflater, _inflate, body, encoding, limit)


def _inflate(body: bytes, encoding: str, limit: int) -> bytes:
    """At most one byte more than the limit."""
    try:
        if encoding == "gzip":
            return gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
        stream = zlib.decompressobj()
        inflated = stream.decompress(body, limit + 1)
        if stream.eof or len(inflated) > limit:
            return inflated
    except (OSError, EOFError, zlib.error):
        pass
    raise InputError(f"body: this is not whole {encoding} data; check Content-Encoding")
