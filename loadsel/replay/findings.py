"""Everything that a replay has to say."""

from dataclasses import dataclass

from loadsel.replay.alerts import Alerts, score_alerts
from loadsel.replay.closed_loop import Simulation
from loadsel.replay.recording import Replay
from loadsel.replay.scores import Score, score
from loadsel.settings import Settings


@dataclass(frozen=True)
class Findings:
    settings: Settings
    replay: Replay
    scores: list[Score]
    alerts: Alerts
    simulation: Simulation | None


def findings_of(result: Replay, settings: Settings, simulation: Simulation | None = None) -> Findings:
    return Findings(settings, result, score(result.forecasts), score_alerts(result, settings), simulation)
