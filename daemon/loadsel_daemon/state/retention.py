"""The folder remembers its retention, so that only an explicit setting can shorten it."""

import json

from loadsel.settings import Settings
from loadsel.times import DAY, format_duration, parse_duration, step_of
from loadsel_daemon.state.archive import Archive, stored_step
from loadsel_daemon.state.folder import Folder, log, replacing

_FILE = "retention.json"


def with_retention(folder: Folder, settings: Settings) -> Settings:
    """The settings, with the folder's retention if they give none and it is longer than the default."""
    kept = _recorded(folder) or _held(folder)
    if kept <= settings.retention:
        return settings
    if "retention" in settings.model_fields_set:
        durations = format_duration(kept), format_duration(settings.retention)
        log.warning("The retention falls from %s to %s, so older history is deleted.", *durations)
        return settings
    log.info("Keeping %s of history, as before. Give --retention to change that.", format_duration(kept))
    return settings.changed(retention=format_duration(kept))


def record_retention(folder: Folder, retention: int) -> None:
    if _recorded(folder) != retention:
        with replacing(folder.path / _FILE) as file:
            file.write(json.dumps({"retention": format_duration(retention)}).encode() + b"\n")


def _recorded(folder: Folder) -> int | None:
    if (path := folder.path / _FILE).exists():
        with folder.reading(path):
            return parse_duration(json.loads(path.read_bytes())["retention"])
    return None


def _held(folder: Folder) -> int:
    """With no record, the retention was at least what the history amounts to."""
    step = stored_step(folder, folder.history)
    return step_of(Archive(folder, step).length * step, DAY) * DAY if step else 0
