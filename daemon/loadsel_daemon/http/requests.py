"""What every HTTP handler needs: the service, a body within limits, and errors turned into answers."""

from aiohttp import web
from aiohttp.typedefs import Handler

from loadsel.errors import InputError, LimitError, TooLargeError
from loadsel_daemon.errors import RefusalError, UnavailableError
from loadsel_daemon.http.bodies import BUDGET, UPLOAD, Upload
from loadsel_daemon.http.bodies import read_body as read_body
from loadsel_daemon.http.response_cache import ResponseCache
from loadsel_daemon.service import Service

RETRY_AFTER = "5"

SERVICE = web.AppKey("service", Service)


@web.middleware
async def explain_refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    upload = request[UPLOAD] = Upload(request.content)
    try:
        return await handler(request)
    except RefusalError as error:
        return _refuse(request, error.status, error.reason, error)
    except LimitError as error:
        return _refuse(request, 413 if isinstance(error, TooLargeError) else 400, error.reason, error)
    except InputError as error:
        return _refuse(request, 400, "bad_input", error)
    except MemoryError:
        problem = UnavailableError(
            "overload", "the daemon is out of memory; send this again, or less at a time"
        )
        return _refuse(request, problem.status, problem.reason, problem)
    finally:
        request.app[BUDGET].release(upload)


def current_responses(request: web.Request) -> ResponseCache:
    if (responses := request.app[SERVICE].responses) is None:
        raise UnavailableError("starting", "the first cycle has not finished; ask again shortly")
    return responses


def _refuse(request: web.Request, status: int, reason: str, error: Exception) -> web.Response:
    request.app[SERVICE].health.refusals.labels(reason).inc()
    # Basic opens a browser's password dialog, which a page that refreshes itself must not do.
    scheme = "Bearer" if request.headers.get("X-Requested-With") == "fetch" else "Basic"
    headers = {401: {"WWW-Authenticate": f'{scheme} realm="loadsel"'}, 503: {"Retry-After": RETRY_AFTER}}
    line = " ".join(str(error).splitlines()).encode(errors="replace")
    return web.Response(
        status=status,
        body=line + b"\n",
        content_type="text/plain",
        charset="utf-8",
        headers=headers.get(status),
    )
