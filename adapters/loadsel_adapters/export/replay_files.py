"""A replay's findings, as a folder of files."""

import json
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from loadsel.replay.backtest import Backtest
from loadsel.report.replay import replay_report


def write_replay(folder: Path, result: Backtest) -> None:
    for name in ("forecasts", "capacity", "features", "actions", "warnings"):
        pq.write_table(getattr(result, name), folder / f"{name}.parquet")
    pq.write_table(result.alerts.breaches, folder / "breaches.parquet")
    write_index(folder, result.summary, replay_report(result))


def write_index(folder: Path, summary: dict[str, Any], report: str) -> None:
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    (folder / "report.html").write_text(report, encoding="utf-8")
