"""The daemon's life, from listening to a clean stop."""

import asyncio
import logging
import signal
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack

from aiohttp import web
from threadpoolctl import threadpool_limits

from loadsel.errors import InputError
from loadsel_daemon.api import build_app
from loadsel_daemon.config import Config
from loadsel_daemon.service import Service, log

Feed = Callable[[Service], Coroutine[None, None, None]]  # a source of samples that runs until it is cancelled


def serve(config: Config, *feeds: Feed) -> None:
    """Run until SIGINT or SIGTERM."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    log.setLevel(logging.INFO)
    with threadpool_limits(1):  # the game servers need the other cores
        asyncio.run(_serve(Service(config), feeds))


async def _serve(service: Service, feeds: tuple[Feed, ...]) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(service.scheduled())
        runner = web.AppRunner(build_app(service), access_log=None, shutdown_timeout=5)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await _listen(runner, service.config)
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        for feed in feeds:
            stack.callback(tasks.create_task(feed(service)).cancel)
        await stop.wait()


async def _listen(runner: web.AppRunner, config: Config) -> None:
    site = web.TCPSite(runner, *config.address)
    try:
        await site.start()
    except OSError as error:
        raise InputError(
            f"listen: cannot serve on {config.listen} ({error.strerror}); pick another"
        ) from None
    log.info("Serving on %s", site.name)
