"""The log, the archive and the state file, each against a plain model of it."""

import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadsel.telemetry import blocks
from loadsel.telemetry.blocks import Block, overlaid
from loadsel.times import DAY, MINUTE
from loadsel_adapters.storage.block_file import BlockFile, write_block
from loadsel_adapters.storage.state_file import read_state, write_state
from loadsel_daemon.state.archive import Archive
from loadsel_daemon.state.folder import Folder
from loadsel_daemon.state.sample_log import SampleLog
from tests.support import MONDAY, readings

FIRST = MONDAY // MINUTE


@contextmanager
def new_folder():
    with tempfile.TemporaryDirectory() as path, closing(Folder(Path(path))) as folder:
        yield folder


@given(st.integers(1, 6), st.floats(0, 1, exclude_max=True), st.integers(1, 2000), st.booleans())
def test_damage_to_the_log_costs_only_the_records_it_touches(count, share, length, is_cut):
    with new_folder() as folder:
        log, ends = SampleLog(folder), [0]
        for number in range(count):
            log.append(readings(MONDAY, a=number))
            [path] = folder.log.iterdir()
            ends.append(path.stat().st_size)
        log.next_file()
        content = path.read_bytes()
        start = int(share * len(content))
        stop = len(content) if is_cut else start + length
        flipped = b"" if is_cut else bytes(byte ^ 0xFF for byte in content[start:stop])
        path.write_bytes(content[:start] + flipped + content[stop:])

        found = []
        SampleLog(folder).replay(0, lambda batch: found.append(batch["value"][0].as_py()))
        assert found == [n for n in range(count) if ends[n + 1] <= start or ends[n] >= stop]
        assert folder.set_aside == (not (is_cut and start in ends))


def block_of(first, width, servers, metric, value):
    cells = {metric: np.full((len(servers), width), value, np.float32)}
    names = pa.array(sorted(servers, key=str), pa.string())
    return Block(FIRST + first, FIRST + first + width, names, pa.array(["a"] * len(names)), cells)


def cells_in(all_blocks):
    return [
        ((server, metric, block.first + step), value)
        for block in all_blocks
        for metric, values in block.metrics.items()
        for server, values in zip(block.servers.to_pylist(), values.tolist(), strict=True)
        for step, value in enumerate(values)
        if not np.isnan(value)
    ]


BLOCKS = st.builds(
    block_of,
    st.integers(0, 80),
    st.integers(1, 30),
    st.sets(st.sampled_from(["a", "b", "c", None]), min_size=1),
    st.sampled_from(["cpu", "cpu.user"]),
    st.integers(0, 99),
)


@given(st.lists(BLOCKS, max_size=6), st.lists(BLOCKS, max_size=3))
def test_the_archive_holds_the_last_value_of_each_cell_once(stored, newer):
    with new_folder() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "USUAL_CELLS", 60)  # so that files split
        for block in stored:
            Archive(folder, MINUTE).add(block)
        found = cells_in(overlaid(Archive(folder, MINUTE).blocks(), newer))
    expected = dict(cells_in([*stored, *newer]))
    assert (dict(found), len(found)) == (expected, len(expected))


def test_the_archive_keeps_its_depth_and_a_gap_does_not_count():
    day = DAY // MINUTE
    with new_folder() as folder:
        archive = Archive(folder, MINUTE)
        archive.add(block_of(0, 4 * day, ["a"], "cpu", 1))
        archive.add(block_of(400 * day, 1, ["a"], "cpu", 2))
        archive.expire(day, FIRST + 400 * day)
        assert day <= len(cells_in(archive.blocks())) < 1.5 * day


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7))
def test_a_flipped_bit_in_a_block_or_a_state_is_noticed_or_harmless(share, bit):
    block = block_of(0, 20, ["a", "b"], "cpu", 7)
    formats = [
        (lambda file: write_block(file, block, MINUTE), lambda path: cells_in([BlockFile(path).read()])),
        (lambda file: write_state(file, {"a": np.arange(99)}), lambda path: read_state(path)["a"].tolist()),
    ]
    for write, read in formats:
        with new_folder() as folder:
            with (path := folder.path / "file").open("wb") as file:
                write(file)
            content, whole, found = bytearray(path.read_bytes()), read(path), None
            content[int(share * len(content))] ^= 1 << bit
            path.write_bytes(content)
            with folder.reading(path):
                found = read(path)
            assert found == whole or (found, folder.set_aside) == (None, 1)


ARRAYS = st.builds(np.array, st.lists(st.integers(0, 99)), st.sampled_from(["f4", "i8", "?"]))
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | ARRAYS


@given(
    st.dictionaries(
        st.text(),
        st.recursive(LEAVES, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=6),
        max_size=3,
    )
)
def test_a_state_comes_back_as_it_was(state):
    with tempfile.NamedTemporaryFile() as file:
        write_state(file, state)
        file.flush()
        assert repr(read_state(Path(file.name))) == repr(state)


def test_a_state_that_would_need_pickle_is_not_written():
    with tempfile.TemporaryFile() as file, pytest.raises(ValueError, match="pickle"):
        write_state(file, {"objects": np.array([print])})
