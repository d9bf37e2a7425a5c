"""The listening socket: closed to strangers by default, and drained at the end."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from loadsel.errors import InputError
from loadsel_daemon.config import ServerSettings
from loadsel_daemon.errors import UnavailableError
from loadsel_daemon.service import log

DRAIN_SECONDS = 8  # Docker kills ten seconds after it asks


class Listener:
    """Checks the settings at once, so that a mistake shows before any state is opened."""

    def __init__(self, settings: ServerSettings) -> None:
        self._settings, self._tls = settings, _tls(settings)
        self._in_flight: set[asyncio.Future[None]] = set()
        self._stopping = False
        if not (settings.token or settings.allow_anonymous or _is_loopback(settings)):
            raise InputError(
                f"token: {settings.listen} can be reached from other machines, so set LOADSEL_TOKEN or "
                "--token; or pass --allow-anonymous"
            )

    @asynccontextmanager
    async def serving(self, app: web.Application) -> AsyncIterator[None]:
        app.middlewares.append(self._track)
        log.getChild("http").addFilter(_is_our_fault)
        runner = web.AppRunner(app, access_log=None, logger=log.getChild("http"), shutdown_timeout=0.5)
        await runner.setup()
        try:
            site = web.TCPSite(runner, *self._settings.address, ssl_context=self._tls, backlog=1024)
            try:
                await site.start()
            except OSError as error:
                raise _cannot_serve(self._settings, error) from None
            log.info("Serving on %s", site.name)
            yield
            # aiohttp's own shutdown stops reading, which would cut off an upload that is half way.
            self._stopping = True
            await site.stop()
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
    """The report of a malformed request quotes it, token and all."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _is_loopback(settings: ServerSettings) -> bool:
    try:
        return all(ip_address(found[4][0]).is_loopback for found in socket.getaddrinfo(*settings.address))
    except OSError as error:
        raise _cannot_serve(settings, error) from None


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
