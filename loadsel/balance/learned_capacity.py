"""The player count at which each server breaches a limit, so that a limit on lag can act as a capacity."""

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, State, grown
from loadsel.balance.warnings import limited_matrices, upper_limits
from loadsel.telemetry.history import History
from loadsel.telemetry.metric_names import LOAD, peak_of
from loadsel.times import HOUR, WEEK

RISK = 0.25  # a head count is too high if it breaches this often
EVIDENCE = 2.0  # how many more breaches than that rate must be seen, which takes at least three
MAX_STEPS, SERVERS_AT_ONCE = 2016, 256


def breaching_load(load: Floats, breached: Mask) -> Floats:
    """For each row, the load from which breaches are common; NaN if they do not follow load."""
    order = np.argsort(-load, axis=1, kind="stable")  # NaN goes last
    load, breached = (np.take_along_axis(values, order, axis=1) for values in (load, breached))
    heard = ~np.isnan(load)
    gain = np.cumsum(np.where(heard, breached - RISK, 0), axis=1)
    gain[:, :-1][load[:, :-1] == load[:, 1:]] = -np.inf  # equal loads cannot be told apart
    found = np.take_along_axis(load, gain.argmax(axis=1)[:, None], axis=1)
    # A server that breaches at any load has some other trouble, which moving players would not cure.
    below = load < found
    calm_below = (below & breached).sum(axis=1) < RISK * (below.sum(axis=1) - EVIDENCE / RISK)
    return np.where((gain.max(axis=1) >= EVIDENCE) & calm_below & (found[:, 0] > 0), found[:, 0], np.nan)


class LearnedCapacity:
    """Holds each server's learned head count, which stays until readings refute it."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._matrices = [matrix for matrix in limited_matrices(history.settings) if matrix != LOAD]
        self._learned: Floats = np.empty(0)
        self._restored: dict[str, float] = {}  # of servers that have no slot yet
        self._studied: int | None = None  # the last step

    def by_slot(self) -> Floats:
        index = self._history.index
        self._learned = grown(self._learned, len(index), np.nan)
        for name in self._restored.keys() & index.servers.keys():
            self._learned[index.servers[name]] = self._restored.pop(name)
        return self._learned

    def learn(self, step: int) -> None:
        """Once an hour, learn again for the servers that breached or passed their learned capacity."""
        length = self._history.settings.step
        if not self._matrices or (self._studied is not None and 0 <= (step - self._studied) * length < HOUR):
            return
        limits = self._limits_by_slot()
        window = np.arange(step + 1 - min(MAX_STEPS, WEEK // length), step + 1)
        new = window if self._studied is None or step < self._studied else window[window > self._studied]
        self._studied, learned = step, self.by_slot()
        servers = np.flatnonzero(self._history.index.is_server)
        for first in range(0, len(servers), SERVERS_AT_ONCE):
            slots = servers[first : first + SERVERS_AT_ONCE]
            load, breached = self._read(slots, new, limits)
            if len(slots := slots[(breached | (load > learned[slots, None])).any(axis=1)]):
                load, breached = self._read(slots, window, limits)
                found = breaching_load(load, breached)
                # Following the advice prevents breaches, so their absence must not erase what was learned.
                refuted = ((load > learned[slots, None]) & ~breached).sum(axis=1) * RISK >= EVIDENCE
                learned[slots] = np.where(np.isnan(found) & ~refuted, learned[slots], found)

    def study_again(self) -> None:
        self._studied = None

    def clear(self, slots: Ints) -> None:
        self.by_slot()[slots] = np.nan

    def state(self) -> State:
        names, learned = self._history.index.names, self.by_slot()
        known = [[names[slot], float(learned[slot])] for slot in np.flatnonzero(learned > 0)]
        return {"learned": known}

    def restore(self, state: State) -> None:
        self._restored = dict(state["learned"]) if self._matrices else {}

    def _limits_by_slot(self) -> dict[str, Floats]:
        index = self._history.index
        by_pool = np.full((len(self._matrices), len(index)), np.nan, np.float32)
        for name, slot in index.pools.items():
            pool = self._history.settings.pool(name)
            by_pool[:, slot] = [upper_limits(pool).get(matrix, np.nan) for matrix in self._matrices]
        return dict(zip(self._matrices, by_pool[:, index.pool_of], strict=True))

    def _read(self, slots: Ints, steps: Ints, limits: dict[str, Floats]) -> tuple[Floats, Mask]:
        """Peak load wherever a limited metric was read too, and whether any of them breached."""
        read = self._history.read
        ratios = [
            read(peak_of(matrix), slots[:, None], steps) / limits[matrix][slots, None] for matrix in limits
        ]
        worst = np.fmax.reduce(ratios)
        return np.where(np.isnan(worst), np.nan, read(peak_of(LOAD), slots[:, None], steps)), worst >= 1
