"""A replay's findings, as a folder of files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow.parquet as pq

from loadsel.replay.backtest import Backtest
from loadsel.report.replay import replay_report

TABLES = ("forecasts", "capacity", "features", "actions", "warnings")
SUMMARY, REPORT, BREACHES = "summary.json", "report.html", "breaches.parquet"
SUMMARY_KEYS = {"settings", "scores", "alerts"}  # which tell a replay's summary from any other


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """A place to write results. Once they are whole, they replace the earlier replay's in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".unfinished-", dir=folder) as name:
        yield (draft := Path(name))
        for file in _files_of_replay(folder):
            file.unlink(missing_ok=True)
            if file.parent != folder:
                with suppress(OSError):  # it stays while anything is in it
                    file.parent.rmdir()
        for file in [file for file in draft.rglob("*") if file.is_file()]:
            target = folder / file.relative_to(draft)
            target.parent.mkdir(exist_ok=True)
            file.replace(target)


def _files_of_replay(folder: Path) -> list[Path]:
    """The files that an earlier replay wrote here, going by its summary. No others may be deleted."""
    own = [*(f"{name}.parquet" for name in TABLES), BREACHES, REPORT, SUMMARY]
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        if "runs" not in summary:
            return [folder / name for name in own if summary.keys() >= SUMMARY_KEYS]
        listed = {run["folder"] for run in summary["runs"] if run.keys() >= SUMMARY_KEYS}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return []
    runs = [run for run in folder.iterdir() if run.name in listed and run.is_dir() and not run.is_symlink()]
    return [run / name for run in runs for name in own]


def write_replay(folder: Path, result: Backtest, source: str, run: str = "") -> None:
    """The report calls the trace `source`, and links to the index above it if it is one `run` of many."""
    for name in TABLES:
        pq.write_table(getattr(result, name), folder / f"{name}.parquet")
    pq.write_table(result.alerts.breaches, folder / BREACHES)
    write_index(folder, result.summary, replay_report(result, source, run))


def write_index(folder: Path, summary: dict[str, Any], report: str) -> None:
    (folder / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n")
    (folder / REPORT).write_text(report, encoding="utf-8")
