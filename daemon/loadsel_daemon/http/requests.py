"""What every HTTP handler needs: the service, a body within limits, and errors turned into answers."""

import asyncio
import gzip
import io
import zlib
from dataclasses import dataclass

from aiohttp import web
from aiohttp.typedefs import Handler

from loadsel.errors import InputError, LimitError, TooLargeError
from loadsel.telemetry.validation import MAX_BODY as MAX_BODY
from loadsel.telemetry.validation import check_body_size
from loadsel_daemon.errors import RefusalError, UnavailableError
from loadsel_daemon.http.response_cache import ResponseCache
from loadsel_daemon.service import Service

MAX_HELD = 2 * MAX_BODY  # bytes in all the bodies being handled
MAX_SILENCE_SECONDS = 30  # seconds, within one upload
RETRY_AFTER = "5"


@dataclass
class Held:
    size: int = 0


SERVICE = web.AppKey("service", Service)
HELD_BY_ALL = web.AppKey("held_by_all", Held)
_HELD = web.RequestKey("held", Held)


@web.middleware
async def explain_refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    held = request[_HELD] = Held()
    try:
        return await handler(request)
    except RefusalError as error:
        return _refuse(request, error.status, error.reason, error)
    except LimitError as error:
        return _refuse(request, 413 if isinstance(error, TooLargeError) else 400, error.reason, error)
    except InputError as error:
        return _refuse(request, 400, "bad_input", error)
    finally:
        request.app[HELD_BY_ALL].size -= held.size


def current_responses(request: web.Request) -> ResponseCache:
    if (responses := request.app[SERVICE].responses) is None:
        raise UnavailableError("starting", "the first cycle has not finished; ask again shortly")
    return responses


async def read_body(request: web.Request) -> bytes:
    """The body, with any gzip or deflate undone, within the limit on its size. Snappy is left as it is."""
    encoding = request.headers.get("Content-Encoding", "").strip().lower()
    if encoding not in ("", "identity", "snappy", "gzip", "deflate"):
        raise RefusalError(415, "encoding", f"Content-Encoding: give gzip or none, not {encoding!r:.40}")
    check_body_size(request.content_length or 0)
    body = await _receive(request)
    if encoding in ("gzip", "deflate"):
        body = await asyncio.to_thread(_inflate, body, encoding)
        check_body_size(len(body))
        _hold(request, len(body))
    return body


async def _receive(request: web.Request) -> bytes:
    chunks, size = [], 0
    try:
        while not request.content.at_eof():
            async with asyncio.timeout(None if request.content.is_eof() else MAX_SILENCE_SECONDS):
                chunks.append(await request.content.readany())
            check_body_size(size := size + len(chunks[-1]))
            _hold(request, size)
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        raise RefusalError(408, "unfinished", "body: the upload stopped part way; send it again") from None
    return b"".join(chunks)


def _inflate(body: bytes, encoding: str) -> bytes:
    """At most one byte more than the limit."""
    try:
        if encoding == "gzip":
            return gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY + 1)
        stream = zlib.decompressobj()
        inflated = stream.decompress(body, MAX_BODY + 1)
        if stream.eof or len(inflated) > MAX_BODY:
            return inflated
    except (OSError, EOFError, zlib.error):
        pass
    raise InputError(f"body: this is not whole {encoding} data; check Content-Encoding")


def _hold(request: web.Request, size: int) -> None:
    """Count this request as holding `size` bytes, unless that is too many in all."""
    own, everyone = request[_HELD], request.app[HELD_BY_ALL]
    if everyone.size - own.size + size > MAX_HELD:
        raise UnavailableError("overload", "too many large requests at once; send this again shortly")
    everyone.size += size - own.size
    own.size = size


def _refuse(request: web.Request, status: int, reason: str, error: Exception) -> web.Response:
    request.app[SERVICE].health.refusals.labels(reason).inc()
    headers = {401: {"WWW-Authenticate": 'Basic realm="loadsel"'}, 503: {"Retry-After": RETRY_AFTER}}
    line = " ".join(str(error).splitlines()).encode(errors="replace")
    return web.Response(
        status=status,
        body=line + b"\n",
        content_type="text/plain",
        charset="utf-8",
        headers=headers.get(status),
    )
