"""The actions in force, and the log of all that were issued."""

from collections import deque
from hashlib import blake2b

from loadsel.arrays import State
from loadsel.balance.plan import Action, ActionKind
from loadsel.balance.pool_state import PoolState
from loadsel.balance.reasons import Reason

LOG_LENGTH = 2000

Key = tuple[str, ActionKind, str | None, str | None]


class ActionLog:
    """It knows what was advised, never what was done: only readings can say that."""

    def __init__(self) -> None:
        self.issued: deque[Action] = deque(maxlen=LOG_LENGTH)
        self._standing: dict[Key, Action] = {}
        self._moves: dict[str, dict[Key, Action]] = {}  # by pool, the last move on each route

    def issue(
        self,
        now: int,
        pool: PoolState,
        kind: ActionKind,
        amount: int,
        reason: Reason,
        *,
        server: str | None = None,
        destination: str | None = None,
        within: int | None = None,
    ) -> Action:
        """A new action, or the equivalent one that is already in force."""
        key, lasts = (pool.name, kind, server, destination), pool.settings.cooldown
        why = reason.to_dict(server)
        if kind == "move":  # it is never renewed, so that one that was not followed comes back with a new id
            if (last := self._moves.get(pool.name, {}).get(key)) and now < last.expires:
                return last._replace(amount=amount, **why)
        elif (
            (last := self._standing.get(key))
            and last.issued <= now
            and (kind == "drain" or last.amount == amount)
        ):
            return last._replace(amount=amount, expires=now + lasts, **why)
        name = blake2b(repr((key, amount, now)).encode(), digest_size=8).hexdigest()
        deadline = now + (lasts if within is None else min(within, lasts))
        action = Action(name, *key, amount, now, deadline, now + lasts, **why)
        self.issued.append(action)
        if kind == "move":
            self._moves.setdefault(pool.name, {})[key] = action
        else:
            self._standing[key] = action
        return action

    def is_draining(self, pool: str, server: str) -> bool:
        return (pool, "drain", server, None) in self._standing

    def recent_moves(self, now: int, pool: PoolState) -> list[Action]:
        """The moves whose players may still be where they were sent."""
        since = now - max(pool.settings.session, pool.settings.cooldown)
        recent = {
            key: move for key, move in self._moves.pop(pool.name, {}).items() if since < move.issued <= now
        }
        if recent:
            self._moves[pool.name] = recent
        return list(recent.values())

    def close(self, standing: list[Action], pools: set[str]) -> None:
        """End a cycle. Whatever it did not repeat is withdrawn."""
        self._standing = {key: self._standing[key] for key in map(_key, standing) if key in self._standing}
        self._moves = {pool: moves for pool, moves in self._moves.items() if pool in pools}

    def state(self) -> State:
        moves = [move for routes in self._moves.values() for move in routes.values()]
        parts = {"log": self.issued, "standing": self._standing.values(), "moves": moves}
        return {name: [list(action) for action in actions] for name, actions in parts.items()}

    def restore(self, state: State) -> None:
        issued, standing, moves = (
            [Action(*row) for row in state[name]] for name in ("log", "standing", "moves")
        )
        self.issued = deque(issued, LOG_LENGTH)
        self._standing, self._moves = {_key(action): action for action in standing}, {}
        for move in moves:
            self._moves.setdefault(move.pool, {})[_key(move)] = move


def _key(action: Action) -> Key:
    return action.pool, action.kind, action.server, action.destination
