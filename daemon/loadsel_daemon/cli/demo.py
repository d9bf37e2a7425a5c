"""Run the daemon on a simulated fleet that has eight days of history, and that follows its advice."""

import asyncio
from typing import Any

import click

from loadsel.settings import Settings
from loadsel.simulation.managed import ManagedFleet
from loadsel.snapshot import Snapshot
from loadsel.telemetry.rows import batch_from_rows
from loadsel.times import DAY, MINUTE, SECOND
from loadsel.wording import counted
from loadsel_daemon.cli._options import settings_options
from loadsel_daemon.config import ServerSettings, load_config
from loadsel_daemon.process import serve
from loadsel_daemon.service import Service, log

DEFAULTS = {"queue": "queue", "moves": True, "drains": True, "session": "90m", "limit": ["tick_ms=50"]}
HISTORY, HISTORY_EVERY, REPORT_EVERY = 8 * DAY, 150 * SECOND, 15 * SECOND


@click.command(help=__doc__)
@settings_options(ServerSettings, Settings)
def command(**options: Any) -> None:
    # The same settings may serve a real daemon, whose state must not take in simulated data.
    serve(load_config(options, DEFAULTS), _simulate, durable=False)


async def _simulate(service: Service) -> None:
    service.is_simulated = True
    fleet = ManagedFleet(service.clock() - HISTORY, service.config.boot, service.config.seed)

    async def report(until: int, every: int) -> None:
        rows = await asyncio.to_thread(fleet.run, until, every, by_zone=True)
        if rows.num_rows:
            await service.ingest(batch_from_rows(rows, service.config))

    log.info("Everything shown is simulated: three pools, which follow the advice from now on.")
    await report(service.clock() - 5 * MINUTE, HISTORY_EVERY)
    shown: list[str] = []
    while True:
        if service.snapshot:
            fleet.follow(service.snapshot.plans)
        await report(service.clock(), REPORT_EVERY)
        if service.snapshot and (advice := _advice(service.snapshot)) != shown:
            for line in (shown := advice):
                log.info("Simulated %s", line)
        await asyncio.sleep(1)


def _advice(snapshot: Snapshot) -> list[str]:
    return [
        f"pool {plan.pool}: run {counted(plan.desired or 0, 'server')}, and send most logins to "
        + plan.servers[int(plan.admission.argmax())]
        + "".join(f"; move {move.amount} from {move.server} to {move.destination}" for move in plan.moves)
        for plan in snapshot.plans
        if plan.admission is not None
    ]
