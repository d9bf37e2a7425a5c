"""Names of the planes that the buffer derives. The leading colon keeps them apart from users' metrics."""

LOAD = ":load"  # whichever metric the pool calls load; in a pool's slot, its total demand
QUEUE = ":queue"
LAST = ":last"  # the step's last reading of load
PHASE = ":phase"  # how far through the step its samples of load came, from 0 to 1


def peak_of(metric: str) -> str:
    """The plane of a watched metric's highest reading in each step."""
    return f":peak:{metric}"


def is_derived(plane: str) -> bool:
    return plane.startswith(":")
