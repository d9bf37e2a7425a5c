"""The log of the samples that came since the last checkpoint.

A record is a mark, a length, a CRC-32 and an Arrow stream. Each stands alone, so damage costs only the
records that it touches. A file is never written again after a restart, so a torn tail needs no repair.
"""

import errno
import os
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from loadsel.telemetry.batch import Batch
from loadsel_daemon.state.folder import Folder, sync_folder

_MARK = b"\xf5LSL"
_HEADER = struct.Struct("<4sII")
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class SampleLog:
    """Appends batches to numbered files, and replays those that no checkpoint covers."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._number = max(self._files(), default=0) + 1
        self._descriptor: int | None = None
        self._size = 0

    def append(self, batch: Batch) -> None:
        """Returns once the batch is on disk. After an `OSError`, the log is as it was."""
        record = memoryview(_record(batch))
        descriptor = self._open()
        try:
            written = 0
            while written < len(record):
                written += os.pwrite(descriptor, record[written:], self._size + written)
            os.fsync(descriptor)
        except OSError:
            with suppress(OSError):  # if this fails too, the next record overwrites the remains
                os.ftruncate(descriptor, self._size)
            raise
        if not os.fstat(descriptor).st_nlink:
            self.next_file()
            raise OSError(errno.ENOENT, "its log was deleted")
        self._size += len(record)

    def replay(self, since: int, take: Callable[[Batch], None]) -> None:
        """Hand over what the files from this number on hold. Call it before the first `append`."""
        self._number = max(self._number, since)
        for number, path in sorted(self._files().items()):
            if number >= since:
                with self._folder.reading(path):
                    self._replay_file(path, take)

    def next_file(self) -> int:
        """Send later records to a new file, and give its number."""
        if self._descriptor is not None:
            descriptor, self._descriptor = self._descriptor, None
            self._number, self._size = self._number + 1, 0
            os.close(descriptor)
        return self._number

    def drop_before(self, number: int) -> None:
        for own, path in self._files().items():
            if own < number:
                path.unlink()

    def _open(self) -> int:
        if self._descriptor is None:
            path = self._folder.log / f"{self._number:010}.log"
            path.touch()
            sync_folder(path.parent)
            self._descriptor = os.open(path, os.O_WRONLY)
        return self._descriptor

    def _files(self) -> dict[int, Path]:
        return {int(path.stem): path for path in self._folder.log.glob("[0-9]" * 10 + ".log")}

    def _replay_file(self, path: Path, take: Callable[[Batch], None]) -> None:
        content, position, damage = path.read_bytes(), 0, bytearray()
        while position < len(content):
            if payload := _payload_at(memoryview(content)[position:]):
                following = position + _HEADER.size + len(payload)
                try:
                    take(pa.ipc.open_stream(bytes(payload)).read_next_batch())  # the copy aligns it
                except MemoryError:
                    raise
                except Exception:  # a record whose request failed must not cost those after it
                    damage += content[position:following]
            else:
                following = content.find(_MARK, position + 1)
                following = len(content) if following < 0 else following
                damage += content[position:following]
            position = following
        if damage:
            self._folder.keep_part(path, bytes(damage))


def _record(batch: Batch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=_COMPRESSED) as writer:
        writer.write_batch(batch)
    payload = memoryview(sink.getvalue())
    return _HEADER.pack(_MARK, len(payload), zlib.crc32(payload)) + payload


def _payload_at(rest: memoryview) -> memoryview | None:
    if len(rest) < _HEADER.size:
        return None
    mark, length, checksum = _HEADER.unpack_from(rest)
    payload = rest[_HEADER.size :][:length]
    return payload if mark == _MARK and len(payload) == length and zlib.crc32(payload) == checksum else None
