"""The reader of each pushed format, and the mapping that all sources share.

Protobuf and the parsers that need it are imported by their first request, which keeps start-up light.
"""

from collections import Counter

import pyarrow as pa

from loadsel.advisor import Advisor
from loadsel.telemetry.batch import empty_batch
from loadsel.telemetry.rows import batch_from_rows
from loadsel_adapters.push import Push, influx
from loadsel_adapters.push.rows import read_rows
from loadsel_adapters.relabel.mapper import MARKED, UNMARKED, Mapped, Mapper, Mapping
from loadsel_adapters.relabel.routing import NO_SERVER, with_proxies_as_signals
from loadsel_daemon.config import Config


class Sources:
    """Holds what each format has taught about its series. The ingest queue's thread calls the readers."""

    def __init__(self, config: Config, advisor: Advisor) -> None:
        self._config, self._advisor = config, advisor
        self.mapping = Mapping(config)
        patience = {"remote_write": MARKED, "influx": UNMARKED, "otlp": UNMARKED}
        self.mappers = {source: Mapper(self.mapping, own) for source, own in patience.items()}
        self._metric_types: dict[str, str] = {}  # remote write 1.0 sends them apart from the samples

    def rows(self, pushes: list[Push]) -> Mapped:
        batches = [batch_from_rows(rows, self._config, times) for rows, times in read_rows(pushes)]
        batch = pa.concat_batches(batches) if batches[1:] else batches[0] if batches else empty_batch()
        return Mapped(with_proxies_as_signals(batch, self._config, self._advisor.pools), Counter())

    def remote_write(self, pushes: list[Push]) -> Mapped:
        from loadsel_adapters.push.remote_write import RemoteWrite

        return RemoteWrite(self.mappers["remote_write"], self._metric_types).read(pushes)

    def influx(self, pushes: list[Push]) -> Mapped:
        readings, faults = influx.parse_lines(pushes)
        mapped = self.mappers["influx"].map(readings, pushes[-1].time)
        problems = [f"unable to parse {line!r:.200}" for line in faults]
        problems += [
            f"a line was dropped, as {w}" for w in (influx.MALFORMED, NO_SERVER) if mapped.dropped[w]
        ]
        return mapped._replace(problems=problems)

    def otlp(self, pushes: list[Push]) -> Mapped:
        from loadsel_adapters.push.otlp import parse_metrics

        mapped = self.mappers["otlp"].map(parse_metrics(pushes), pushes[-1].time)
        return mapped._replace(problems=[NO_SERVER]) if mapped.dropped[NO_SERVER] else mapped
