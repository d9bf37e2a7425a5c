"""What the daemon keeps across restarts.

A sample is in the log before it is acknowledged. A checkpoint moves the cells folded since the last one
into the archive, saves the rest of the buffer, and only then cuts the log.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loadsel.engine import Engine
from loadsel.settings import Settings
from loadsel.snapshot import Snapshot
from loadsel.telemetry.batch import Batch
from loadsel.telemetry.buffer import Buffer
from loadsel.telemetry.history import Recall
from loadsel.telemetry.sheets import overlaid
from loadsel.times import MINUTE
from loadsel_adapters.state_file import read_state, write_state
from loadsel_daemon.refusals import UnavailableError
from loadsel_daemon.state.archive import Archive
from loadsel_daemon.state.folder import Folder, log, replacing
from loadsel_daemon.state.sample_log import SampleLog

CHECKPOINT_EVERY = MINUTE  # or each step, if that is longer
MOST_TO_REPLAY = 1 << 22  # folded samples in the log; it bounds the time that a restart takes


class Store:
    """Only the holder of the engine's lock may use it."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.folder, self._settings = Folder(path), settings
        try:
            self.archive = Archive(self.folder, settings.step)
        except BaseException:
            self.folder.close()
            raise
        self.failures = 0
        self._log = SampleLog(self.folder)
        self._checkpoint, self._learned = self.folder.path / "buffer.zip", self.folder.path / "learned.zip"
        self._learned_bytes = b""
        self._logged = 0  # samples since the checkpoint
        self._checkpoint_step: int | None = None
        self._failing: set[str] = set()

    def close(self) -> None:
        self._log.next_file()
        self.folder.close()

    def load(self, now: int) -> Engine:
        """An engine with the stored history. `first_cycle` gives it what was learned."""
        engine = Engine(self._settings)
        first_log = self._restore_buffer(engine.buffer)
        if first_log is None:
            engine, first_log = Engine(self._settings), 0
        self._log.replay(first_log, engine.ingest)
        engine.buffer.changes = []
        engine.buffer.resume(now)
        self.recall(engine.buffer)
        return engine

    def first_cycle(self, engine: Engine, now: int) -> Snapshot:
        """Cycle with as much of what was learned as still works: a model that fails must not undo a pause."""
        blank, stored, faults = engine.state(), {}, []
        if self._learned.exists():
            with self.folder.reading(self._learned):
                stored = read_state(self._learned)
        for kept in (stored, *({part: stored[part]} for part in stored), {}):
            try:
                engine.restore(blank | kept)
                snapshot = engine.cycle(now)
                break
            except Exception as error:
                if not kept:  # so the fault lies elsewhere
                    raise
                faults.append(error)
                engine.buffer.resume(now)
        if faults:
            self.folder.keep_whole(self._learned, faults[0])
        return snapshot

    def recall(self, buffer: Buffer) -> None:
        """Fill the buffer's empty cells from the archive."""
        assert buffer.grid.newest is not None
        self.archive.recall(Recall(buffer), buffer.grid.newest)

    def append(self, batch: Batch) -> None:
        with self._writing("samples"):
            self._log.append(batch)
        self._logged += batch.num_rows

    def save_learned(self, engine: Engine) -> None:
        write_state(content := io.BytesIO(), engine.state())
        if content.getvalue() != self._learned_bytes:
            with self._writing("the model and controls"), replacing(self._learned) as file:
                file.write(content.getvalue())
            self._learned_bytes = content.getvalue()

    def checkpoint_if_due(self, buffer: Buffer) -> None:
        newest, last = buffer.grid.newest or 0, self._checkpoint_step
        is_time = abs(newest - (last or 0)) * self._settings.step >= CHECKPOINT_EVERY
        is_long = self._logged - buffer.unfolded.size > MOST_TO_REPLAY
        if last is None or is_long or (is_time and (self._logged or buffer.changes)):
            self.checkpoint(buffer)

    def checkpoint(self, buffer: Buffer) -> None:
        with self._writing("history"):
            self.archive.expire(buffer.grid.full_depth, buffer.grid.newest or 0)
            for sheet in overlaid([], buffer.changes or []):
                self.archive.add(sheet)
            buffer.changes = []
            first_log = self._log.next_file()
            with replacing(self._checkpoint) as file:
                write_state(file, {"buffer": buffer.state(), "first_log": first_log})
            self._log.drop_before(first_log)
        self._logged, self._checkpoint_step = 0, buffer.grid.newest

    def _restore_buffer(self, buffer: Buffer) -> int | None:
        """The number of the first log that the checkpoint does not cover, or None if there is none to use."""
        if self._checkpoint.exists():
            with self.folder.reading(self._checkpoint):
                state = read_state(self._checkpoint)
                buffer.restore(state["buffer"])
                return int(state["first_log"])
        return None

    @contextmanager
    def _writing(self, what: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failures += 1
            problem = f"state: cannot store {what} ({error.strerror or error}); check the disk of --state"
            if what not in self._failing:
                log.error("%s", problem)
            self._failing.add(what)
            raise UnavailableError("disk", problem) from None
        if what in self._failing:
            self._failing.remove(what)
            log.info("Storing %s again.", what)
