"""The daemon's life, from opening its state to a clean stop."""

import asyncio
import ctypes
import gc
import logging
import platform
import resource
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, ExitStack, closing, suppress

import pyarrow as pa
from threadpoolctl import threadpool_limits

from loadsel.errors import InputError
from loadsel_daemon.config import Config
from loadsel_daemon.errors import RefusalError
from loadsel_daemon.http.app import build_app
from loadsel_daemon.http.server import Listener
from loadsel_daemon.service import Service, log
from loadsel_daemon.state.store import StateStore

# A source of samples that runs until it is cancelled.
SourceTask = Callable[[Service], Coroutine[None, None, None]]

RESTART_SECONDS = 15
MAX_FILES = 1 << 16
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def serve(config: Config, *sources: SourceTask, durable: bool = True) -> None:
    """Run until SIGINT or SIGTERM. Unless `durable`, the state folder is neither read nor written."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    log.setLevel(logging.INFO)
    listener = Listener(config)
    tune_process()
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))  # the game servers need the other cores
        store = stack.enter_context(closing(StateStore(config.state, config))) if durable else None
        if store:
            log.info("Keeping state in %s", store.folder.path)
        asyncio.run(_serve(Service(config, store=store), listener, sources))


async def _serve(service: Service, listener: Listener, sources: tuple[SourceTask, ...]) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(service.scheduled())
        await stack.enter_async_context(listener.serving(build_app(service)))
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        for source in sources:
            stack.callback(tasks.create_task(keep_running(source, service)).cancel)
        await stop.wait()


async def keep_running(source: SourceTask, service: Service) -> None:
    while True:
        try:
            return await source(service)
        except Exception as error:
            service.health.feed_failures.inc()
            is_explained = isinstance(error, InputError | RefusalError)
            log.warning("A source failed, and will restart: %s", error, exc_info=not is_explained)
        await asyncio.sleep(RESTART_SECONDS)


def tune_process() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)  # each sender holds a file
    with suppress(ValueError):  # macOS reports a hard limit that it does not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MAX_FILES)), hard))
    sys.setswitchinterval(0.0005)  # the event loop waits this long for a busy thread, many times a request
    gc.freeze()  # a full collection stops every thread, and is short if it skips the modules
    if platform.libc_ver()[0] == "glibc":
        # By default each passing array gets fresh pages from the kernel, which costs more than the work on
        # it. So all threads and Arrow share one heap, and the service trims it after a cycle.
        mallopt = ctypes.CDLL(None).mallopt
        for option, value in (
            (_M_TRIM_THRESHOLD, 256 << 20),
            (_M_MMAP_THRESHOLD, 8 << 20),  # a matrix of history goes back at once when it is outgrown
            (_M_ARENA_MAX, 1),
        ):
            mallopt(option, value)
        pa.set_memory_pool(pa.system_memory_pool())
