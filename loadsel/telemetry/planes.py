"""Names of the planes that the buffer derives. The leading colon keeps them apart from users' metrics."""

from loadsel.settings import PoolSettings

LOAD = ":load"  # whichever metric the pool calls load; in a pool's slot, its total demand
QUEUE = ":queue"
LAST = ":last"  # the step's last reading of load
PHASE = ":phase"  # how far through the step its samples of load came, from 0 to 1


def peak_of(metric: str) -> str:
    """The plane of a watched metric's highest reading in each step."""
    return f":peak:{metric}"


def is_derived(plane: str) -> bool:
    return plane.startswith(":")


def own_names(pool: PoolSettings, is_pool: bool) -> dict[str, str]:
    """What stored history calls the planes whose meaning depends on the settings."""
    names = {LAST: f"{LAST}:{pool.load}", PHASE: f"{PHASE}:{pool.load}"}
    for plane, metric in ((LOAD, pool.load), (QUEUE, pool.queue)):
        if metric:
            names |= {plane: metric, peak_of(plane): peak_of(metric)}
    if is_pool:
        demand = f"{pool.load}+{pool.queue}" if pool.queue else pool.load
        names[LOAD] = f":sessions:{demand}" if pool.kind == "session" else f":total:{demand}"
    return names
