"""Refits run in a process of their own, which exits afterwards and so gives its memory back."""

import asyncio
import multiprocessing
from multiprocessing.connection import Connection

from threadpoolctl import threadpool_limits

from loadsel.forecast.model import Model
from loadsel.forecast.refit import RefitJob, refit


async def refit_in_worker(job: RefitJob) -> Model:
    """Raises `EOFError` or `OSError` if the worker dies."""
    # A forked child would share the event loop's signal handlers.
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    worker = context.Process(target=_work, args=(theirs,), daemon=True)
    worker.start()
    theirs.close()
    try:
        await asyncio.to_thread(ours.send, job)
        model: Model = await asyncio.to_thread(ours.recv)
        return model
    finally:
        worker.kill()
        await asyncio.to_thread(worker.join)


def _work(connection: Connection) -> None:
    with threadpool_limits(1):
        connection.send(refit(connection.recv()))
