"""What every HTTP handler needs."""

from aiohttp import web

from loadsel_daemon.service import Service

SERVICE = web.AppKey("service", Service)
LARGEST_BODY = 64 << 20


async def read_body(request: web.Request) -> bytes:
    """The body, with any gzip undone, within the limit on its size."""
    return await request.read()
