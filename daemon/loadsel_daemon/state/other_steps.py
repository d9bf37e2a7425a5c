"""The history of steps that were in use before. It is kept as it was, and carried over to the present step.

`history` is first moved aside, and its successor is moved in once it is whole. So after a crash in between,
the next start finds no history, and takes the work up again.
"""

from itertools import takewhile
from pathlib import Path

from loadsel.telemetry.blocks import Block, merged
from loadsel.telemetry.resample import aligned, overlapped, resampled, without
from loadsel.times import format_duration
from loadsel_daemon.state.archive import Archive, stored_step
from loadsel_daemon.state.folder import Folder, log, sync_folder


def set_aside(folder: Folder, step: int) -> None:
    """Move `history`, which has this step, among the others."""
    folder.other_steps.mkdir(exist_ok=True)
    _move(folder.history, folder.other_steps / format_duration(step))
    folder.history.mkdir()


def carry_over(folder: Folder, step: int) -> None:
    """Fill an empty `history` with what this step had, and then from the other steps, finest first."""
    if not (others := _archives(folder)):
        return
    (path := folder.other_steps / format_duration(step)).mkdir(exist_ok=True)
    archive = Archive(folder, step, path)
    for other in (other for other in others if other.step != step):
        steps = format_duration(other.step), format_duration(step)
        log.info("Carrying history over from a step of %s to %s; the original is kept.", *steps)
        for block in aligned(other.blocks(), other.step, step):
            if news := _not_in(archive, block, other.step):
                archive.add(resampled(news, other.step, step))
    _move(path, folder.history)


def expire_before(folder: Folder, time: int) -> None:
    for archive in _archives(folder):
        archive.expire_before(time)


def _archives(folder: Folder) -> list[Archive]:
    steps = {path: stored_step(folder, path) for path in folder.other_steps.glob("*")}
    return sorted((Archive(folder, step, path) for path, step in steps.items() if step), key=lambda a: a.step)


def _not_in(archive: Archive, block: Block, step: int) -> Block | None:
    """The cells that no cell of the archive overlaps, so that a gap in finer history stays a gap."""
    first, end = overlapped(block.first, block.end, step, archive.step)
    near = takewhile(lambda stored: stored.first < end, archive.blocks(first))
    known = [part for stored in near if (part := stored.cut(first, end))]
    return without(block, resampled(merged(known), archive.step, step)) if known else block


def _move(source: Path, target: Path) -> None:
    source.rename(target)
    for path in (source.parent, target.parent):
        sync_folder(path)
