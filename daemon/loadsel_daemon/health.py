"""The daemon's metrics about itself. They are read at each scrape, not at each cycle."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Metric, ProcessCollector, Summary
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from loadsel.advisor import Advisor
from loadsel.times import SECOND
from loadsel_daemon.state.store import StateStore
from loadsel_daemon.state.tally import Tally


class Health(CollectorRegistry):
    def __init__(self, advisor: Advisor, store: StateStore | None, tally: Tally) -> None:
        super().__init__()
        self._advisor, self._store, self._tally = advisor, store, tally
        ProcessCollector(registry=self)
        self.refusals = self._counter("refusals", "Requests refused in whole or in part.", "reason")
        self.refits = self._counter("refits", "Refits, by outcome.", "outcome")
        self.cycle_failures = self._counter("cycle_failures", "Cycles that ended in an error.")
        self.feed_failures = self._counter("feed_failures", "Times that a source had to be restarted.")
        self.clock_jumps = self._counter("clock_jumps", "Times that the clock went back, or returned.")
        self.targets = Gauge(
            "loadsel_source_targets", "Polled targets, up or down.", ["source", "state"], registry=self
        )
        self._dropped = self._counter(
            "source_dropped_samples", "Samples that the mapping left out.", "source", "reason"
        )
        self._unmatched = Gauge(
            "loadsel_settings_unmatched", "Labels and pools that no series has.", ["setting"], registry=self
        )
        self.cycle_seconds = Summary("loadsel_cycle_seconds", "Time spent in cycles.", registry=self)
        for outcome in ("done", "failed", "timed_out"):
            self.refits.labels(outcome)

    def count_dropped(self, source: str, dropped: Mapping[str, int]) -> None:
        for reason, samples in dropped.items():
            self._dropped.labels(source, reason).inc(samples)

    def count_unmatched(self, faults: list[str]) -> None:
        """Each fault begins with its setting's name."""
        for setting in ("pool_by", "events", "pools"):
            self._unmatched.labels(setting).set(sum(fault.startswith(f"{setting}:") for fault in faults))

    def collect(self) -> Iterator[Metric]:
        yield from super().collect()
        usage = self._advisor.usage
        yield CounterMetricFamily("loadsel_samples_accepted", "Samples taken in.", usage.accepted)
        skipped = CounterMetricFamily("loadsel_samples_skipped", "Samples not used.", labels=["reason"])
        for reason, count in usage.skipped.items():
            skipped.add_metric([reason], count)
        yield skipped
        yield GaugeMetricFamily("loadsel_samples_open", "Samples that are still raw.", usage.open_samples)
        yield GaugeMetricFamily("loadsel_servers_known", "Servers in memory.", usage.servers)
        room = GaugeMetricFamily("loadsel_memory_depth_seconds", "How much history fits.", labels=["of"])
        for kind, steps in (("load", usage.load_depth), ("signals", usage.signal_depth)):
            room.add_metric([kind], steps * self._advisor.settings.step / SECOND)
        yield room
        time = CounterMetricFamily(
            "loadsel_pool_server_seconds", "Server time, as advised and as run.", labels=["pool", "size"]
        )
        for pool, sums in self._tally.pools.items():
            time.add_metric([pool, "advised"], sums.advised)
            time.add_metric([pool, "actual"], sums.actual)
        yield time
        if store := self._store:
            yield CounterMetricFamily("loadsel_state_write_failures", "Writes that failed.", store.failures)
            yield CounterMetricFamily(
                "loadsel_state_damaged_files", "Files that were set aside.", store.folder.set_aside
            )

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"loadsel_{name}", meaning, labels, registry=self)
