"""A plan is plain data."""

from dataclasses import dataclass

from loadsel.arrays import Floats


@dataclass(frozen=True)
class Move:
    source: str
    destination: str
    players: int


@dataclass(frozen=True)
class PoolPlan:
    pool: str
    desired: int | None  # None for a pool that is never sized
    servers: list[str]  # those that get advice of their own
    admission: Floats  # each one's share of new logins
    moves: list[Move]
    blind: bool
