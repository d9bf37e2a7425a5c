"""The folder itself: one daemon at a time, files that change whole or not at all, and a place for damage."""

import errno
import fcntl
import json
import logging
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from loadsel.errors import InputError

VERSION = 1
_UNFINISHED = ".unfinished"
_NOT_THE_FILES_FAULT = (errno.EACCES, errno.EPERM, errno.EMFILE, errno.ENFILE, errno.ENOMEM)

log = logging.getLogger("loadsel")


class Folder:
    """Holds the lock on the state folder until it is closed, and counts the files that it sets aside."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.log, self.history, self.damaged = (self.path / name for name in ("log", "history", "damaged"))
        self.other_steps = self.path / "other-steps"
        self.set_aside = 0
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = os.open(self.path, os.O_RDONLY)
        except OSError as error:
            raise self.unusable(error) from None
        try:
            self._claim()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        os.close(self._lock)

    def probe(self) -> None:
        """Raises `OSError` unless files can be written."""
        for folder in (self.path, self.log, self.history):
            with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
                file.write(b"\0")

    def unusable(self, error: OSError) -> InputError:
        return InputError(
            f"state: cannot use {self.path} ({error.strerror}); fix that, or give another --state"
        )

    @contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        """If the block fails, the file is set aside and reported, and the program goes on after it."""
        try:
            yield
        except Exception as error:  # damaged bytes can make a parser raise anything
            if isinstance(error, MemoryError) or getattr(error, "errno", None) in _NOT_THE_FILES_FAULT:
                raise
            self.keep_whole(path, error)

    def keep_whole(self, path: Path, error: Exception) -> None:
        with suppress(FileNotFoundError):
            path.rename(self._report(path, " ".join(f"{type(error).__name__}: {error}".split())[:200]))

    def keep_part(self, path: Path, damage: bytes) -> None:
        """Set aside part of a file, if there is room."""
        with suppress(OSError):
            self._report(path, f"{len(damage):,} bytes are torn or damaged").write_bytes(damage)

    def _report(self, path: Path, problem: str) -> Path:
        self.damaged.mkdir(exist_ok=True)  # operators are told to delete it
        kept = self.damaged / f"{path.name}.{time.time_ns()}"
        log.warning(
            "Set aside from %s, as %s: %s. The rest loads.", path, kept.relative_to(self.path), problem
        )
        self.set_aside += 1
        return kept

    def _claim(self) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the kernel lets go when we die
            self._check_version()
            for folder in (self.log, self.history):
                folder.mkdir(exist_ok=True)
            for file in (*self.path.glob(f"*{_UNFINISHED}"), *self.history.glob(f"*{_UNFINISHED}")):
                file.unlink()
            sync_folder(self.path)
            with suppress(PermissionError):
                sync_folder(self.path.parent)
        except BlockingIOError:
            raise InputError(
                f"state: another loadsel is using {self.path}; stop it, or give another --state"
            ) from None
        except OSError as error:
            raise self.unusable(error) from None

    def _check_version(self) -> None:
        path, version = self.path / "format.json", None
        if path.exists():
            with self.reading(path):
                version = int(json.loads(path.read_bytes())["version"])
        if version is None:
            with replacing(path) as file:
                file.write(json.dumps({"version": VERSION}).encode() + b"\n")
        elif version != VERSION:
            raise InputError(
                f"state: {self.path} has format {version}, and this loadsel reads {VERSION}; "
                "use the release that wrote it, or give another --state"
            )


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole and on disk."""
    unfinished = path.with_name(path.name + _UNFINISHED)
    try:
        with unfinished.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
        sync_folder(path.parent)
    finally:
        unfinished.unlink(missing_ok=True)


def sync_folder(path: Path) -> None:
    """A new name survives a power cut only once its folder is synced."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
