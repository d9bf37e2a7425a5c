"""The reader of each pushed format, and the mapping that all sources share.

Protobuf and the parsers that need it are imported by their first request, which keeps start-up light.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from loadsel.advisor import Advisor
from loadsel.telemetry.batch import Batch, empty_batch
from loadsel_adapters.push import Push, influx
from loadsel_adapters.push.rows import read_rows
from loadsel_adapters.relabel.mapper import MARKED, UNMARKED, Mapped, Mapper, Mapping
from loadsel_adapters.relabel.routing import NO_SERVER, with_proxies_as_signals
from loadsel_adapters.relabel.series import Readings
from loadsel_daemon.config import Config
from loadsel_daemon.ingest.queue import Parsed

_Problems = Callable[[Counter[str]], Sequence[str]]  # what to tell the sender, given what was dropped


@dataclass
class Polled(Push):
    """Samples that need no reading."""

    batch: Batch = field(default_factory=empty_batch)
    dropped: Counter[str] = field(default_factory=Counter)


class Sources:
    """Holds what is known about each format's series. The ingest queue's threads call the readers."""

    def __init__(self, config: Config, advisor: Advisor) -> None:
        self._config, self._advisor = config, advisor
        self.mapping = Mapping(config)
        patience = {"remote_write": MARKED, "influx": UNMARKED, "otlp": UNMARKED}
        self.mappers = {source: Mapper(self.mapping, own) for source, own in patience.items()}
        self._metric_types: dict[str, str] = {}  # remote write 1.0 sends them apart from the samples

    def polled(self, pushes: list[Polled]) -> Parsed:
        batch = pa.concat_batches([push.batch for push in pushes]) if pushes[1:] else pushes[0].batch
        return _as_they_are(Mapped(batch, sum((push.dropped for push in pushes), Counter())))

    def rows(self, pushes: list[Push]) -> Parsed:
        batch = read_rows(pushes, self._config)
        return _as_they_are(
            Mapped(with_proxies_as_signals(batch, self._config, self._advisor.pools), Counter())
        )

    def remote_write(self, pushes: list[Push]) -> Parsed:
        from loadsel_adapters.push.remote_write import RemoteWrite

        readings = RemoteWrite(self.mappers["remote_write"], self._metric_types).parse(pushes)
        return self._to_map("remote_write", readings, pushes[-1].time, lambda _: [])

    def influx(self, pushes: list[Push]) -> Parsed:
        readings, faults = influx.parse_lines(pushes)

        def problems(dropped: Counter[str]) -> list[str]:
            return [
                *(f"unable to parse {line!r:.200}" for line in faults),
                *(f"a line was dropped, as {why}" for why in (influx.MALFORMED, NO_SERVER) if dropped[why]),
            ]

        return self._to_map("influx", readings, pushes[-1].time, problems)

    def otlp(self, pushes: list[Push]) -> Parsed:
        from loadsel_adapters.push.otlp import parse_metrics

        def problems(dropped: Counter[str]) -> list[str]:
            return [NO_SERVER] if dropped[NO_SERVER] else []

        return self._to_map("otlp", parse_metrics(pushes), pushes[-1].time, problems)

    def _to_map(self, source: str, readings: Readings, now: int, problems: _Problems) -> Parsed:
        def told(mapped: Mapped) -> Mapped:
            return mapped._replace(problems=problems(mapped.dropped))

        mapper = self.mappers[source]
        return Parsed(lambda: told(mapper.preview(readings, now)), lambda: told(mapper.map(readings, now)))


def _as_they_are(mapped: Mapped) -> Parsed:
    return Parsed(lambda: mapped, lambda: mapped)
