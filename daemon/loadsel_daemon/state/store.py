"""What the daemon keeps across restarts.

A sample is in the log before it is acknowledged. A checkpoint moves the steps closed since the last one
into the archive, saves the rest of the telemetry, and only then cuts the log.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loadsel.advisor import Advisor
from loadsel.settings import Settings
from loadsel.snapshot import Snapshot
from loadsel.telemetry.batch import Batch
from loadsel.telemetry.blocks import overlaid
from loadsel.telemetry.hourly import HourlyLoad
from loadsel.times import MINUTE, WEEK, format_duration
from loadsel_adapters.storage.state_file import read_state, write_state
from loadsel_daemon.errors import UnavailableError
from loadsel_daemon.state import other_steps
from loadsel_daemon.state.archive import Archive, stored_step
from loadsel_daemon.state.decisions import DecisionLog
from loadsel_daemon.state.folder import Folder, log, replacing
from loadsel_daemon.state.members import Members, read_members, write_members
from loadsel_daemon.state.retention import record_retention, with_retention
from loadsel_daemon.state.sample_log import SampleLog

CHECKPOINT_EVERY = MINUTE  # or each step, if that is longer
MAX_TO_REPLAY = 1 << 22  # downsampled samples in the log; it bounds the time that a restart takes


class StateStore:
    """Only the holder of the advisor's lock may use it."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.folder = Folder(path)
        self.failures = 0
        self._checkpoint, self._learned = self.folder.path / "buffer.zip", self.folder.path / "learned.zip"
        self._learned_bytes = b""
        self._hours, self._saved_hours = self.folder.path / "hours.zip", HourlyLoad()
        self._logged = 0  # samples since the checkpoint
        self._checkpoint_step: int | None = None
        self._failing: set[str] = set()
        try:
            self._log, self._settings = SampleLog(self.folder), with_retention(self.folder, settings)
            self.archive = self._open_archive()
            self.members = read_members(self.folder)
            self.decisions = DecisionLog(self.folder)
        except BaseException as error:
            self.folder.close()
            if isinstance(error, OSError):
                raise self.folder.unusable(error) from None
            raise

    @property
    def is_writable(self) -> bool:
        """Any thread may ask for this."""
        return not self._failing

    def close(self) -> None:
        self._log.next_file()
        self.decisions.close()
        self.folder.close()

    def load(self, now: int) -> Advisor:
        """An advisor with the stored history. `first_cycle` gives it what was learned."""
        advisor = self._load(self._settings, self.archive, now)
        if self._hours.exists():
            with self.folder.reading(self._hours):
                advisor.hourly_totals = HourlyLoad.restored(read_state(self._hours))
        return advisor

    def first_cycle(self, advisor: Advisor, now: int) -> Snapshot:
        """Cycle with as much of what was learned as still works: a model that fails must not undo a pause."""
        blank, stored, faults = advisor.state(), {}, []
        if self._learned.exists():
            with self.folder.reading(self._learned):
                stored = read_state(self._learned)
        for kept in (stored, *({part: stored[part]} for part in stored), {}):
            try:
                advisor.restore(blank | kept)
                snapshot = advisor.cycle(now)
                break
            except Exception as error:
                if not kept:  # so the fault lies elsewhere
                    raise
                faults.append(error)
                advisor.resume(now)
        if faults:
            self.folder.keep_whole(self._learned, faults[0])
        return snapshot

    def append(self, batch: Batch) -> None:
        with self._writing("samples"):
            self._log.append(batch)
        self._logged += batch.num_rows

    def probe(self) -> None:
        """Test whether the disk takes writes. An unready daemon is sent no samples that would show it."""
        with self._writing("samples"):
            self.folder.probe()

    def save_learned(self, advisor: Advisor) -> None:
        write_state(content := io.BytesIO(), advisor.state())
        if content.getvalue() != self._learned_bytes:
            self._learned_bytes = b""  # so that a failed write is tried again
            with self._writing("the model and controls"), replacing(self._learned) as file:
                file.write(content.getvalue())
            self._learned_bytes = content.getvalue()
        if (hours := advisor.hourly_totals) is not self._saved_hours and hours.by_name:
            with self._writing("the hourly totals"), replacing(self._hours) as file:
                write_state(file, hours.state())
            self._saved_hours = hours

    def save_members(self, members: Members) -> None:
        with self._writing("the pools' servers"):
            if members != self.members:
                write_members(self.folder, members)
        self.members = members

    def checkpoint_if_due(self, advisor: Advisor) -> None:
        usage, last = advisor.usage, self._checkpoint_step
        is_time = abs(usage.newest - (last or 0)) * self._settings.step >= CHECKPOINT_EVERY
        is_long = self._logged - usage.open_samples > MAX_TO_REPLAY
        if last is None or is_long or (is_time and (self._logged or advisor.unsaved_blocks())):
            self.checkpoint(advisor)

    def checkpoint(self, advisor: Advisor) -> None:
        usage = advisor.usage
        with self._writing("history"):
            record_retention(self.folder, self._settings.retention)
            if self.archive.expire(usage.retained, usage.newest):
                other_steps.expire_before(self.folder, self.archive.start)
            for block in overlaid([], advisor.unsaved_blocks()):
                self.archive.add(block)
            advisor.mark_saved()
            first_log = self._log.next_file()
            with replacing(self._checkpoint) as file:
                write_state(file, {"buffer": advisor.checkpoint(), "first_log": first_log})
            self._log.drop_before(first_log)
        self._logged, self._checkpoint_step = 0, usage.newest

    def _open_archive(self) -> Archive:
        step, stored = self._settings.step, stored_step(self.folder, self.folder.history)
        if stored and stored != step:
            record_retention(self.folder, self._settings.retention)
            self._leave_step(Archive(self.folder, stored))
        if stored != step:
            other_steps.carry_over(self.folder, step)
        return Archive(self.folder, step)

    def _leave_step(self, archive: Archive) -> None:
        """Complete the old step's history, and keep of what was learned only what suits any step."""
        step, span = (format_duration(each) for each in (archive.step, max(self._settings.retention, WEEK)))
        settings = self._settings.changed(step=step, horizon=[step], refit_every=step, retention=span)
        advisor = self._load(settings, archive, archive.end_at_start - archive.step)
        last_heard = max([archive.end_at_start, *(heard for _, heard in advisor.whereabouts().values())])
        advisor.resume(last_heard + archive.step)  # closed steps get their pools' totals
        for block in overlaid([], advisor.unsaved_blocks(with_open_steps=True)):
            archive.add(block)
        state = Advisor(self._settings).state()
        if self._learned.exists():
            with self.folder.reading(self._learned):
                decided = read_state(self._learned)["planner"]
                state["planner"] |= {part: decided[part] for part in ("controls", "ledger")}
        with replacing(self._learned) as file:
            write_state(file, state)
        other_steps.set_aside(self.folder, archive.step)

    def _load(self, settings: Settings, archive: Archive, now: int) -> Advisor:
        advisor = Advisor(settings)
        first_log = self._restore_checkpoint(advisor)
        if first_log is None:
            advisor, first_log = Advisor(settings), 0
        self._log.replay(first_log, advisor.ingest)
        advisor.mark_saved()
        archive.load(advisor.resume(now))
        return advisor

    def _restore_checkpoint(self, advisor: Advisor) -> int | None:
        """The number of the first log that the checkpoint does not cover, or None if there is none to use."""
        if self._checkpoint.exists():
            with self.folder.reading(self._checkpoint):
                state = read_state(self._checkpoint)
                advisor.restore_checkpoint(state["buffer"])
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
