"""A replay's findings, as a folder of files."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from loadsel.replay.backtest import Findings
from loadsel.report.replay import replay_report
from loadsel.settings import Settings


def write_replay(folder: Path, findings: Findings) -> None:
    for name in ("forecasts", "capacity", "features", "actions", "warnings"):
        pq.write_table(getattr(findings.replay, name), folder / f"{name}.parquet")
    pq.write_table(findings.alerts.breaches, folder / "breaches.parquet")
    write_index(folder, summary_of(findings), replay_report(findings))


def write_index(folder: Path, summary: dict[str, Any], report: str) -> None:
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    (folder / "report.html").write_text(report, encoding="utf-8")


def summary_of(findings: Findings) -> dict[str, Any]:
    given = findings.settings.model_dump(mode="json", include=set(Settings.model_fields), exclude_unset=True)
    return {
        "settings": given,
        "scores": [asdict(score) for score in findings.scores],
        "alerts": [asdict(score) for score in findings.alerts.scores],
        "simulated": findings.simulation and asdict(findings.simulation),
    }
