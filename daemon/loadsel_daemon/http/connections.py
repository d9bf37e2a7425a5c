"""Accepting connections, never so many that the daemon has no file left for its state."""

import asyncio
import resource
import socket
import ssl
import time
from contextlib import suppress
from itertools import islice

from aiohttp import web
from aiohttp.typedefs import Handler

from loadsel_daemon.service import log

_RETRY_SECONDS = 0.01
_QUIET_SECONDS = 1
_SHARE = 0.75  # of the limit on open files; the rest is for the state and polled sources


class _Connection(socket.socket):
    """Takes itself off its register when it is closed."""

    request: web.Request | None = None  # the one being handled

    def __init__(self, accepted: socket.socket, register: "dict[int, _Connection]") -> None:
        super().__init__(fileno=accepted.detach())
        self._register = register
        self.touch()

    @property
    def is_quiet(self) -> bool:
        """Whether the daemon has been waiting on the sender for a while."""
        is_ours = self.request is not None and self.request.content.is_eof()
        return not is_ours and time.monotonic() - self._used > _QUIET_SECONDS

    def touch(self) -> None:
        if self.fileno() >= 0:
            self._used = time.monotonic()
            self._register.pop(self.fileno(), None)
            self._register[self.fileno()] = self

    def close(self) -> None:
        self._register.pop(self.fileno(), None)
        super().close()


class Connections:
    """Near the limit, answers ask senders to close. At the limit, the idlest connections are closed."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._most = int(_SHARE * resource.getrlimit(resource.RLIMIT_NOFILE)[0])
        self._most_kept = int(_SHARE * self._most)  # alive between requests
        self._open: dict[int, _Connection] = {}  # by descriptor, the one that was used longest ago first
        self._starting: set[asyncio.Task[None]] = set()

    async def accept(self, listening: socket.socket, server: web.Server) -> None:
        """Until it is cancelled."""
        has_failed = False
        while True:
            try:
                accepted, _ = await asyncio.get_running_loop().sock_accept(listening)
            except OSError as error:
                if not has_failed:
                    log.warning("Cannot accept a connection (%s); trying again.", error.strerror)
                has_failed = True
                await asyncio.sleep(10 * _RETRY_SECONDS)
                continue
            has_failed, connection = False, _Connection(accepted, self._open)
            self._starting.add(task := asyncio.create_task(self._start(connection, server)))
            task.add_done_callback(self._starting.remove)
            await self._wait_for_room()

    @web.middleware
    async def track(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        own = request.get_extra_info("socket")
        if not (connection := own and self._open.get(own.fileno())):  # the sender has left
            return await handler(request)
        connection.touch()
        connection.request = request
        try:
            response = await handler(request)
        finally:
            connection.touch()
            connection.request = None
        if len(self._open) > self._most_kept:
            response.force_close()
        return response

    async def _start(self, connection: _Connection, server: web.Server) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(server, connection, ssl=self._tls)
        except OSError:  # such as a failed handshake
            connection.close()

    async def _wait_for_room(self) -> None:
        """Closing a connection may cut off a request on its way, so answers get time to make room first."""
        since = time.monotonic()
        while len(self._open) > self._most:
            if time.monotonic() - since > _QUIET_SECONDS:
                since = time.monotonic()
                self._close_quietest()
            await asyncio.sleep(_RETRY_SECONDS)

    def _close_quietest(self) -> None:
        quiet = (each for each in self._open.values() if each.is_quiet)
        for connection in islice(quiet, len(self._open) - self._most_kept):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)  # its transport sees the end, and closes it
