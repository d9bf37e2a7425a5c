"""The daemon's life, from opening its state to a clean stop."""

import asyncio
import logging
import signal
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, ExitStack, closing

from threadpoolctl import threadpool_limits

from loadsel.errors import InputError
from loadsel_daemon.api import build_app
from loadsel_daemon.config import Config
from loadsel_daemon.listening import Listener
from loadsel_daemon.refusals import RefusalError
from loadsel_daemon.service import Service, log
from loadsel_daemon.state.store import Store
from loadsel_daemon.tuning import tune_process

Feed = Callable[[Service], Coroutine[None, None, None]]  # a source of samples that runs until it is cancelled

FEED_RESTART_SECONDS = 15


def serve(config: Config, *feeds: Feed, durable: bool = True) -> None:
    """Run until SIGINT or SIGTERM. Unless `durable`, the state folder is neither read nor written."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    log.setLevel(logging.INFO)
    listener = Listener(config)
    tune_process()
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))  # the game servers need the other cores
        store = stack.enter_context(closing(Store(config.state, config))) if durable else None
        if store:
            log.info("Keeping state in %s", store.folder.path)
        asyncio.run(_serve(Service(config, store=store), listener, feeds))


async def _serve(service: Service, listener: Listener, feeds: tuple[Feed, ...]) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(service.scheduled())
        await stack.enter_async_context(listener.serving(build_app(service)))
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        for feed in feeds:
            stack.callback(tasks.create_task(keep_feeding(feed, service)).cancel)
        await stop.wait()


async def keep_feeding(feed: Feed, service: Service) -> None:
    while True:
        try:
            return await feed(service)
        except Exception as error:
            service.health.feed_failures.inc()
            is_explained = isinstance(error, InputError | RefusalError)
            log.warning("A source failed, and will restart: %s", error, exc_info=not is_explained)
        await asyncio.sleep(FEED_RESTART_SECONDS)
