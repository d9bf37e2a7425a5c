"""The recording that a command is given."""

import asyncio
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from loadsel.errors import InputError
from loadsel.telemetry.batch import Batch
from loadsel.telemetry.rows import batch_from_rows
from loadsel.times import format_time, parse_duration
from loadsel.wording import listed
from loadsel_adapters.files.timestamps import in_utc, stamps_in
from loadsel_adapters.files.traces import joined_batch, read_recording
from loadsel_adapters.pull.settings import without_secrets
from loadsel_adapters.relabel.mapper import Mapped, Mapping
from loadsel_adapters.relabel.routing import with_proxies_as_signals
from loadsel_daemon.config import Config, load_config


def load_recording(options: dict[str, Any]) -> tuple[Batch, Config]:
    """The samples and the settings, from the values of `recording_options` and `settings_options`."""
    found, config = open_recording(options)
    if isinstance(found, pa.Table):
        found = with_proxies_as_signals(batch_from_rows(found, config), config)
    return found, config


def open_recording(options: dict[str, Any]) -> tuple[pa.Table | Batch, Config]:
    """As `load_recording`, but a table stays a table."""
    sources, since, until = (options.pop(name) for name in ("trace", "since", "until"))
    if len(sources) == 1 and sources[0].startswith(("http://", "https://")):
        options["prometheus"], sources = sources[0], ()
    config = load_config(options)
    if not sources and config.prometheus:
        now = time.time_ns() // 1_000_000
        end = _moment("until", until, now, config) if until else now
        start = _moment("since", since, now, config) if since else end - config.retention
        return joined_batch(asyncio.run(_fetch(config, start, end, now))), config
    if not sources:
        raise InputError("give a recording: a file, a folder or the URL of a Prometheus")
    paths = list(map(Path, sources))
    if missing := next((source for source in sources if not Path(source).exists()), None):
        raise InputError(f"{without_secrets(missing)}: there is no such file or folder")
    found = read_recording(paths, config)
    return (_within(found, since, until, config) if since or until else found), config


def _within(recording: pa.Table | Batch, since: str | None, until: str | None, config: Config) -> Any:
    """An age counts back from the recording's end."""
    column = recording["timestamp" if isinstance(recording, pa.Table) else "time"]
    times = np.asarray(column.cast(pa.int64()))
    first, last = int(times.min()), int(times.max())
    start = _moment("since", since, last, config) if since else first
    end = _moment("until", until, last, config) if until else last
    if not (is_within := (start <= times) & (times <= end)).any():
        span = f"{format_time(first)} to {format_time(last)}"
        raise InputError(f"nothing lies between --since and --until; the recording runs from {span}")
    return recording.filter(is_within)


def recording_name(options: dict[str, Any]) -> str:
    """What a report may call the recording: no folder or secret, as reports get passed around."""
    if not options["trace"]:
        return "Prometheus"
    return listed([without_secrets(s) if "://" in s else Path(s).absolute().name for s in options["trace"]])


def _moment(flag: str, text: str, now: int, config: Config) -> int:
    try:
        return now - parse_duration(text)
    except ValueError:
        pass
    try:
        stamps = stamps_in(flag, pa.chunked_array([[text]]), None)
    except InputError:
        raise InputError(f"{flag}: give 7d or 2026-03-01T18:00:00Z, not {text!r:.40}") from None
    return int(in_utc(flag, stamps, stamps.time * 0, config.timezone)[0])


async def _fetch(config: Config, start: int, end: int, now: int) -> list[Mapped]:
    from loadsel_adapters.pull.polling import SourceError, open_session
    from loadsel_adapters.pull.prometheus import Prometheus

    async with open_session() as session:
        prometheus = Prometheus(config, Mapping(config, keep_bookkeeping=True), session)
        try:
            return [mapped async for mapped, _ in prometheus.history(start, end, now)][::-1]
        except SourceError as error:
            raise InputError(f"{prometheus.name}: {error}") from None
