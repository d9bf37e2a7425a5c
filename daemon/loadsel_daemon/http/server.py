"""The listening socket: closed to strangers by default, and drained at the end."""

import asyncio
import errno
import logging
import os
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from ipaddress import ip_address
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from loadsel.errors import InputError
from loadsel_daemon.config import ServerSettings
from loadsel_daemon.errors import UnavailableError
from loadsel_daemon.http.connections import Connections
from loadsel_daemon.service import log

DRAIN_SECONDS = 8  # Docker kills ten seconds after it asks
_LAST_CALL_SECONDS = 0.05  # for the requests of connections that were just accepted
_BACKLOG = 4096
_FIRST_INHERITED = 3  # descriptor

Address = tuple[Any, ...]


class Listener:
    """Checks the settings at once, so that a mistake shows before any state is opened."""

    def __init__(self, settings: ServerSettings) -> None:
        self._settings, self._tls = settings, _tls(settings)
        self._in_flight: set[asyncio.Future[None]] = set()
        self._stopping = False
        self._inherited = _inherited_sockets()
        addresses = [each.getsockname() for each in self._inherited] or [*_resolved(settings)]
        exposed = [address for address in addresses if not ip_address(address[0]).is_loopback]
        if exposed and not (settings.token or settings.allow_anonymous):
            raise InputError(
                f"token: {_shown(exposed[0])} can be reached from other machines, so set LOADSEL_TOKEN or "
                "--token; or pass --allow-anonymous"
            )

    @asynccontextmanager
    async def serving(self, app: web.Application) -> AsyncIterator[None]:
        connections = Connections(self._tls)
        app.middlewares.append(self._track)
        app.middlewares.insert(0, connections.track)
        log.getChild("http").addFilter(_is_our_fault)
        runner = web.AppRunner(app, access_log=None, logger=log.getChild("http"), shutdown_timeout=0.5)
        await runner.setup()
        assert runner.server
        try:
            async with AsyncExitStack() as stack:
                for listening in self._inherited or _bound_sockets(self._settings):
                    stack.enter_context(listening).setblocking(False)
                    accepting = asyncio.create_task(connections.accept(listening, runner.server))
                    stack.push_async_callback(asyncio.wait, [accepting])
                    stack.callback(accepting.cancel)
                    log.info(
                        "Serving on http%s://%s", "s" if self._tls else "", _shown(listening.getsockname())
                    )
                yield
            # aiohttp's own shutdown stops reading, which would cut off an upload that is half way.
            await asyncio.sleep(_LAST_CALL_SECONDS)
            self._stopping = True
            if self._in_flight:
                await asyncio.wait(self._in_flight, timeout=DRAIN_SECONDS)
        finally:
            await runner.cleanup()

    @web.middleware
    async def _track(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if self._stopping:
            raise UnavailableError("stopping", "loadsel is stopping; send this again shortly")
        done: asyncio.Future[None] = asyncio.Future()
        self._in_flight.add(done)
        try:
            return await handler(request)
        finally:
            self._in_flight.remove(done)
            done.set_result(None)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Filters out aiohttp's log of a malformed request, which would quote it with its token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _inherited_sockets() -> list[socket.socket]:
    """Those that systemd holds open across restarts, as sd_listen_fds(3) describes."""
    if os.environ.get("LISTEN_PID") != str(os.getpid()):
        return []
    sockets = [
        socket.socket(fileno=_FIRST_INHERITED + n) for n in range(int(os.environ.get("LISTEN_FDS", 0)))
    ]
    for each in sockets:
        each.set_inheritable(False)
        is_listening = each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        if each.family not in (socket.AF_INET, socket.AF_INET6) or not is_listening:
            raise InputError("listen: give the socket unit ListenStream=HOST:PORT, and leave Accept off")
    return sockets


def _resolved(settings: ServerSettings) -> dict[Address, socket.AddressFamily]:
    try:
        return {
            found[4]: found[0] for found in socket.getaddrinfo(*settings.address, type=socket.SOCK_STREAM)
        }
    except OSError as error:
        raise _cannot_serve(settings, error) from None


def _bound_sockets(settings: ServerSettings) -> list[socket.socket]:
    """A name may have an address that the machine lacks, as localhost does where IPv6 is off."""
    sockets, errors = [], []
    for address, family in _resolved(settings).items():
        try:
            sockets.append(socket.create_server(address, family=family, backlog=_BACKLOG))
        except OSError as error:
            errors.append(error)
    for fault in errors:
        if not sockets or fault.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
            raise _cannot_serve(settings, fault)
    return sockets


def _shown(address: Address) -> str:
    host, port = address[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _cannot_serve(settings: ServerSettings, error: OSError) -> InputError:
    return InputError(f"listen: cannot serve on {settings.listen} ({error.strerror}); pick another")


def _tls(settings: ServerSettings) -> ssl.SSLContext | None:
    if settings.tls_cert is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    with suppress(OSError):
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        return context
    raise InputError(
        f"tls_cert: cannot load {settings.tls_cert}; give a PEM certificate, and an unencrypted tls_key"
    )
