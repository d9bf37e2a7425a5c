"""Refits run in a process of their own, which exits afterwards and so gives its memory back."""

import asyncio
import os
import pickle
import sys
from contextlib import suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

from loadsel.forecast.model import Model
from loadsel.forecast.training import RefitJob, refit

COMMAND = [sys.executable, "-P", "-m", "loadsel_daemon.worker"]
MAX_REFIT = 20 * 60  # seconds
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class RefitError(Exception):
    def __init__(self, outcome: str, message: str) -> None:
        super().__init__(message)
        self.outcome = outcome


async def refit_in_worker(job: RefitJob) -> Model:
    """The job and the model cross a pipe between two copies of this program, so pickle is safe here."""
    pipe, environment = asyncio.subprocess.PIPE, {"PYTHONPATH": os.pathsep.join(sys.path)} | _ONE_THREAD
    inlet, outlet = os.pipe()
    try:
        worker = await asyncio.create_subprocess_exec(
            *COMMAND, stdin=inlet, stdout=pipe, stderr=pipe, env=os.environ | environment, process_group=0
        )
    except OSError as error:
        raise RefitError("failed", f"it could not start: {error.strerror}") from None
    finally:
        os.close(inlet)
        sending = asyncio.get_running_loop().run_in_executor(None, _send, job, outlet)
    try:
        async with asyncio.timeout(MAX_REFIT):
            _, (answer, complaints) = await asyncio.gather(sending, worker.communicate())
    except TimeoutError:
        raise RefitError("timed_out", f"it took over {MAX_REFIT} s") from None
    finally:
        with suppress(ProcessLookupError):
            worker.kill()
        await worker.wait()
    if worker.returncode or not answer:
        last_line = complaints.decode(errors="replace").strip().rpartition("\n")[2]
        raise RefitError("failed", f"it ended with status {worker.returncode} {last_line:.300}".strip())
    model: Model = pickle.loads(answer)
    return model


def _send(job: RefitJob, outlet: int) -> None:
    """Write the job straight from its arrays, as making a copy would hold up every request."""
    with suppress(BrokenPipeError), os.fdopen(outlet, "wb") as pipe:  # its status will say why
        pickle.dump(job, pipe, protocol=5)


def _work() -> None:
    os.nice(10)
    with suppress(OSError):  # if memory runs out, Linux should end this process, not a game server
        Path("/proc/self/oom_score_adj").write_text("1000")
    with os.fdopen(os.dup(1), "wb") as answer, threadpool_limits(1):
        os.dup2(2, 1)  # whatever a library prints must stay out of the answer
        pickle.dump(refit(pickle.load(sys.stdin.buffer)), answer)


if __name__ == "__main__":
    _work()
