"""The forecasts that a plan is made from."""

from dataclasses import dataclass, field

from loadsel.forecast.track import Forecast


@dataclass(frozen=True)
class Outlook:
    """Everything forecast from one origin."""

    servers: Forecast
    pools: Forecast
    peaks: dict[str, Forecast] = field(default_factory=dict)  # of each plane that has a limit
