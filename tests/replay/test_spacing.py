import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from loadsel.times import HOUR, MINUTE, SECOND
from loadsel_daemon.cli.replay import command
from tests.support import MONDAY


@pytest.fixture
def replay(tmp_path):
    def run(*flags, readings=3, **spacings):
        """A pool of three servers for each spacing. Gives the notes, and the pool sizes."""
        rows = [
            {"timestamp": (MONDAY + n * apart) / SECOND, "server": pool + server, "pool": pool, "players": 10}
            for pool, apart in spacings.items()
            for n in range(readings)
            for server in "abc"
        ]
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / "trace.parquet")
        arguments = [str(tmp_path / "trace.parquet"), "--capacity=100", f"--out={tmp_path}", *flags]
        done = CliRunner().invoke(command, arguments, catch_exceptions=False)
        return done.stderr, pq.read_table(tmp_path / "capacity.parquet")

    return run


def test_a_sparse_trace_gets_its_own_step_and_its_pool_shrinks(replay):
    notes, sizes = replay(eu=HOUR, readings=16)
    assert "The step is 1h" in notes
    assert set(np.diff(sizes["timestamp"].cast(pa.int64()))) == {HOUR}
    assert sizes["desired"][-1].as_py() == 1


@pytest.mark.parametrize("apart", [MINUTE, 5 * MINUTE + 20 * SECOND])
def test_close_readings_keep_the_default_step(replay, apart):
    notes, sizes = replay(eu=apart, readings=8)
    assert not notes.strip()
    assert set(np.diff(sizes["timestamp"].cast(pa.int64()))) == {5 * MINUTE}


@pytest.mark.parametrize(
    ("flags", "others"), [(["--step=5m"], {}), (["--horizon=15m"], {}), ([], {"us": 5 * MINUTE})]
)
def test_a_step_that_must_stay_too_short_is_pointed_out(replay, flags, others):
    notes, _ = replay(*flags, eu=31 * MINUTE, **others)
    assert "Readings in pool 'eu' are 31m apart, but the step is 5m" in notes
    assert "Give --step 30m" in notes
