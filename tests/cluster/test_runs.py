"""Sweeps, replays by pool, and the same work on a Dask cluster on loopback."""

import json
import pickle
import re
import socket
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from distributed import LocalCluster

from loadsel.errors import InputError
from loadsel.replay.traces import pool_traces
from loadsel.simulation import SimulatedFleet
from loadsel.telemetry.batch import make_batch
from loadsel.times import HOUR, MINUTE
from loadsel_daemon.cli import _cluster, loadsel
from loadsel_daemon.cli._replays import plan_runs
from tests.support import MONDAY, settings

ROWS = SimulatedFleet(MONDAY, servers=6).run(MONDAY + 3 * HOUR, 5 * MINUTE)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with LocalCluster(
        host="127.0.0.1",
        n_workers=2,
        threads_per_worker=2,
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    ) as local:
        yield local.scheduler_address


def run(*arguments):
    done = CliRunner().invoke(loadsel, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def findings_in(folder):
    """Its files, less the paragraph in which the report says which run it is."""
    files = files_in(folder)
    return files | {"report.html": re.sub(rb'(?s)id="settings">.*?</p>', b"", files["report.html"])}


@pytest.fixture
def replayed(tmp_path_factory):
    def replay(*flags, rows=ROWS):
        folder = tmp_path_factory.mktemp("replay")
        pq.write_table(rows, folder / "trace.parquet")
        run("replay", folder / "trace.parquet", "--capacity=300", "--out", folder / "out", *flags)
        return folder / "out"

    return replay


@pytest.mark.parametrize("flags", [["--simulate"], ["--each-pool", "--sweep=shortage=0.001,0.1", "--moves"]])
def test_a_cluster_writes_the_same_bytes(replayed, address, flags):
    here = files_in(replayed(*flags))
    assert len(here) >= 8
    assert files_in(replayed(*flags, "--cluster", address)) == here


def test_a_cluster_validates_alike(address, tmp_path):
    values = np.random.default_rng(0).gamma(4, size=(24, 40))
    genes = {f"g{number}": gene for number, gene in enumerate(values.T)}
    pq.write_table(pa.table(genes | {"label": ["a", "b"] * 12}), tmp_path / "made.parquet")

    def results(*flags):
        study = [
            "--part=comparison",
            "--part=control",
            "--method=f-test",
            "--method=pca-logistic",
            "--seeds=2",
        ]
        run("validate", "--data", tmp_path, "--out", tmp_path / "out", "--repeats=1", *study, *flags)
        text = (tmp_path / "out/validation.json").read_text()
        return json.loads(text, object_hook=lambda row: {k: v for k, v in row.items() if k != "seconds"})

    here = results()
    assert len(here["comparison"]) == 2
    assert results("--cluster", address) == here


def test_a_swept_run_equals_a_plain_replay(replayed):
    swept = replayed("--sweep=step=5m,15m", "--sweep=min-servers=3")
    plain = replayed("--step=15m", "--min-servers=3")
    assert findings_in(swept / "002-step-15m-min_servers-3") == findings_in(plain)
    assert 'href="002-step-15m-min_servers-3/report.html"' in (swept / "report.html").read_text()


def test_a_pool_apart_equals_a_replay_of_its_rows(replayed):
    alone = replayed(rows=ROWS.filter(pc.field("pool") == "eu"))
    assert findings_in(replayed("--each-pool") / "002-eu") == findings_in(alone)


def test_a_pools_name_is_neither_a_path_nor_markup(replayed):
    rows = ROWS[:120].set_column(ROWS.schema.get_field_index("pool"), "pool", pa.repeat("../<b>[/x]", 120))
    out = replayed("--each-pool", rows=rows)
    [summary] = json.loads((out / "summary.json").read_text())["runs"]
    assert (summary["pool"], (out / summary["folder"]).resolve().parent) == ("../<b>[/x]", out.resolve())
    assert "<b>" not in (out / "report.html").read_text()


def test_a_sample_with_no_pool_follows_its_server():
    trace = make_batch(
        server=["a", "a", "a", "a", "b", "c"],
        pool=["eu", None, "us", None, None, "idle"],
        metric=["players"] * 5 + ["cpu"],
        time=np.arange(6),
        value=np.arange(6),
    )
    found = {name: own["value"].to_pylist() for name, own in pool_traces(trace, settings())}
    assert found == {"default": [4], "eu": [0, 1], "us": [2, 3]}


def test_jobs_carry_no_secrets(tmp_path):
    pq.write_table(ROWS, tmp_path / "trace.parquet")
    options = {"trace": (str(tmp_path / "trace.parquet"),), "since": None, "until": None, "token": "hunter2"}
    [planned] = plan_runs(options, (), each_pool=False, scenario=None)
    assert b"hunter2" not in pickle.dumps(planned.run)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [("shortgae=1", "not a setting"), ("boot", "its values"), ("boot=5m,soon", "boot: 'soon'")],
)
def test_a_bad_sweep_is_refused(replayed, sweep, message):
    with pytest.raises(InputError, match=message):
        replayed("--sweep", sweep)


def test_without_dask_the_error_names_the_extra(replayed, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"pip install '.\[cluster\]'"):
        replayed("--cluster", "127.0.0.1:0")


def test_a_missing_scheduler_is_one_line(replayed, monkeypatch):
    monkeypatch.setattr(_cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as unheard, pytest.raises(InputError, match="no Dask scheduler answers"):
        unheard.bind(("127.0.0.1", 0))
        replayed("--cluster", f"127.0.0.1:{unheard.getsockname()[1]}")


def test_a_worker_with_other_libraries_is_refused(replayed, address, monkeypatch):
    monkeypatch.setitem(_cluster.installation(), "numpy", "0.1")
    with pytest.raises(InputError, match=r"a worker has numpy .*, not 0\.1"):
        replayed("--cluster", address)
