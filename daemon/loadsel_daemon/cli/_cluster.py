"""Runs independent jobs in this process or on a Dask cluster, with the same results either way."""

import pickle
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import click

import loadsel
from loadsel.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

Job = TypeVar("Job")
Result = TypeVar("Result")

CONNECT_SECONDS = 10
JOBS_A_WORKER = 2  # sent ahead; each carries its data, so the rest wait here
LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "pyarrow")

cluster_option = click.option(
    "--cluster", metavar="ADDRESS", help="Run on the Dask cluster whose scheduler is here, as HOST:PORT."
)
_one_at_a_time = threading.Lock()


class Map(Protocol):
    def __call__(self, function: Callable[[Job], Result], jobs: Iterable[Job], /) -> Iterator[Result]:
        """Each job's result, in the jobs' order."""


@contextmanager
def job_map(address: str | None) -> Iterator[Map]:
    if address is None:
        yield map
        return
    with _connect(address) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # scattered data would die with its worker
        _check_installed(client)
        if not client.nthreads():
            click.echo("The cluster has no workers yet; waiting for one.", err=True)
        yield partial(_map_on, client)


def _connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--cluster needs Dask; in loadsel's folder, run pip install '.[cluster]'") from None
    if not address.rpartition(":")[2].isdigit():
        raise InputError(f"--cluster: {address!r} is not an address; give HOST:PORT, as in scheduler:8786")
    try:
        return Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"--cluster: no Dask scheduler answers at {address}; check it ({cause})") from None


def _check_installed(client: "Client") -> None:
    try:
        client.run_on_scheduler(installation)
        client.run(installation)
    except ImportError as error:
        raise InputError(f"--cluster: install loadsel on the scheduler and every worker ({error})") from None


def _map_on(client: "Client", function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    from distributed import CancelledError, KilledWorker, wait

    sent: deque[Any] = deque()
    try:
        for job in jobs:
            # As bytes, or Dask would take the job apart in search of tasks.
            sent.append(client.submit(_run, installation(), pickle.dumps((function, job)), pure=False))
            running = [future for future in sent if not future.done()]
            if len(running) >= JOBS_A_WORKER * max(1, len(client.nthreads())):
                wait(running, return_when="FIRST_COMPLETED")
            while sent and sent[0].done():
                yield sent.popleft().result()
        while sent:
            yield sent.popleft().result()
    except KilledWorker:
        raise InputError("--cluster: a job ended each worker that tried it; give them more memory") from None
    except CancelledError:
        raise InputError("--cluster: the scheduler went away; start it and run this again") from None


def _run(expected: dict[str, str], work: bytes) -> Any:
    for name, own in installation().items():
        if own != expected[name]:
            raise InputError(f"--cluster: a worker has {name} {own}, not {expected[name]}; install the same")
    function, job = pickle.loads(work)
    with _one_at_a_time:  # limits on threads, and the clock of CPU time, belong to the whole process
        return function(job)


@cache
def installation() -> dict[str, str]:
    """What results depend on. Two checkouts may share a version number, so loadsel's is a digest."""
    root = Path(loadsel.__file__).parent
    files = sorted(file for pattern in ("*.py", "*.npz") for file in root.rglob(pattern))
    digest = sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
    return {"loadsel": digest} | {name: version(name) for name in LIBRARIES}
