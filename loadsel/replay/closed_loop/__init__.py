"""Lets advice change a simulated fleet that meets a trace's demand, beside other ways of running it."""

from collections.abc import Callable
from dataclasses import dataclass

from loadsel.replay.closed_loop.balancing import Balancing, compare_balancing
from loadsel.replay.closed_loop.players import demand_of
from loadsel.replay.closed_loop.scaling import Scaling, compare_scaling
from loadsel.replay.recording import Replay
from loadsel.settings import Settings


@dataclass(frozen=True)
class Simulation:
    """In each list, loadsel comes first. A list is empty if no pool gets that kind of advice."""

    followed: float  # the share of advice that is carried out
    scaling: list[Scaling]
    balancing: list[Balancing]


def simulate(
    result: Replay, settings: Settings, followed: float, progress: Callable[[float], None] = lambda _: None
) -> Simulation:
    demand = demand_of(result, settings)
    balancing = compare_balancing(demand, settings, followed, progress) if demand else []
    return Simulation(followed, compare_scaling(result, settings, followed), balancing)
