"""How far a long command has come: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import click
from rich.console import Console
from rich.progress import Progress

from loadsel.replay.backtest import Stages

SECONDS_BETWEEN_LINES = 5

Item = TypeVar("Item")


@contextmanager
def progress() -> Iterator[Stages]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _lines
        return
    with Progress(console=console, transient=True) as bar:

        def stage(name: str) -> Callable[[float], None]:
            task = bar.add_task(name, total=1)
            return lambda share: bar.update(task, completed=share)

        yield stage


def tracked(items: Iterable[Item], count: int, tell: Callable[[float], None]) -> Iterator[Item]:
    for done, item in enumerate(items, 1):
        tell(done / count)
        yield item


def _lines(name: str) -> Callable[[float], None]:
    said_at = time.monotonic()

    def tell(share: float) -> None:
        nonlocal said_at
        if time.monotonic() - said_at >= SECONDS_BETWEEN_LINES:
            click.echo(f"{name}: {share:.0%}", err=True)
            said_at = time.monotonic()

    return tell
