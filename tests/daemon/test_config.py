import json
import os

import pyarrow.parquet as pq
import pytest

from loadsel.simulation import SimulatedFleet
from loadsel.times import MINUTE
from tests.support import MONDAY, loadsel


def test_flags_beat_variables_which_beat_the_file(tmp_path):
    pq.write_table(SimulatedFleet(MONDAY).run(MONDAY + 5 * MINUTE, MINUTE), tmp_path / "trace.parquet")
    (tmp_path / "loadsel.toml").write_text('seed = 1\ncapacity = 1\nboot = "1m"\nhorizon = "30m"\n')
    variables = os.environ | {"LOADSEL_SEED": "2", "LOADSEL_CAPACITY": "2"}
    arguments = ["replay", "trace.parquet", "--config", "loadsel.toml", "--seed", 3, "--out", "."]
    loadsel(*arguments, env=variables, cwd=tmp_path, check=True)
    used = json.loads((tmp_path / "summary.json").read_text())["settings"]
    assert used == {"seed": 3, "capacity": 2, "boot": "1m", "horizon": ["30m"]}


@pytest.mark.parametrize(
    ("flag", "value"),
    [("step", "soon"), ("listen", "9480"), ("selector", "magic"), ("config", "absent.toml")],
)
def test_a_bad_flag_gets_one_line(flag, value):
    done = loadsel("run", f"--{flag}", value)
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert flag in line
    assert value in line
