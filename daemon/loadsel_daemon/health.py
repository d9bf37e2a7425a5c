"""The daemon's metrics about itself. They are read at each scrape, not at each cycle."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Metric, ProcessCollector, Summary
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from loadsel.telemetry.store import TelemetryStore
from loadsel.times import SECOND
from loadsel_daemon.state.store import StateStore


class Health(CollectorRegistry):
    def __init__(self, buffer: TelemetryStore, store: StateStore | None) -> None:
        super().__init__()
        self._buffer, self._store = buffer, store
        ProcessCollector(registry=self)
        self.refusals = self._counter("refusals", "Requests refused in whole or in part.", "reason")
        self.refits = self._counter("refits", "Refits, by outcome.", "outcome")
        self.cycle_failures = self._counter("cycle_failures", "Cycles that ended in an error.")
        self.feed_failures = self._counter("feed_failures", "Times that a source had to be restarted.")
        self.clock_jumps = self._counter("clock_jumps", "Times that the clock went back, or returned.")
        self.cycle_seconds = Summary("loadsel_cycle_seconds", "Time spent in cycles.", registry=self)
        for outcome in ("done", "failed", "timed_out"):
            self.refits.labels(outcome)

    def collect(self) -> Iterator[Metric]:
        """This runs beside the engine, so it reads only single numbers and copies."""
        yield from super().collect()
        buffer = self._buffer
        yield CounterMetricFamily("loadsel_samples_accepted", "Samples taken in.", buffer.accepted)
        skipped = CounterMetricFamily("loadsel_samples_skipped", "Samples not used.", labels=["reason"])
        for reason, count in dict(buffer.skipped).items():
            skipped.add_metric([reason], count)
        yield skipped
        yield GaugeMetricFamily(
            "loadsel_samples_open", "Samples that are still raw.", buffer.open_samples.size
        )
        yield GaugeMetricFamily("loadsel_servers_known", "Servers in memory.", len(buffer.index.servers))
        room = GaugeMetricFamily("loadsel_memory_depth_seconds", "How much history fits.", labels=["of"])
        for kind, steps in (("load", buffer.matrices.depth), ("signals", buffer.matrices.shallow_depth)):
            room.add_metric([kind], steps * buffer.settings.step / SECOND)
        yield room
        if store := self._store:
            yield CounterMetricFamily("loadsel_state_write_failures", "Writes that failed.", store.failures)
            yield CounterMetricFamily(
                "loadsel_state_damaged_files", "Files that were set aside.", store.folder.set_aside
            )

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"loadsel_{name}", meaning, labels, registry=self)
