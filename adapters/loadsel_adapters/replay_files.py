"""A replay's results, as a folder of files."""

import json
from dataclasses import asdict
from pathlib import Path

import pyarrow.parquet as pq

from loadsel.replay.recording import Replay
from loadsel.replay.scores import Score
from loadsel.settings import Settings


def write_replay(folder: Path, result: Replay, scores: list[Score], settings: Settings) -> None:
    pq.write_table(result.forecasts, folder / "forecasts.parquet")
    pq.write_table(result.capacity, folder / "capacity.parquet")
    pq.write_table(result.features, folder / "features.parquet")
    pq.write_table(result.actions, folder / "actions.parquet")
    summary = {
        "settings": settings.model_dump(mode="json", include=set(Settings.model_fields), exclude_unset=True),
        "scores": [asdict(score) for score in scores],
    }
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
