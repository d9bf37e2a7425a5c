"""Part of a recording, and word of how far a replay has come."""

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from loadsel_daemon.cli import _progress, convert, replay


@pytest.fixture
def trace(tmp_path):
    rows = "".join(f"2026-03-02T{hour:02}:00:00Z,a,{hour}\n" for hour in range(24))
    (path := tmp_path / "trace.csv").write_text(f"timestamp,server,players\n{rows}")
    return path


def run(command, *arguments):
    return CliRunner().invoke(command.command, [str(argument) for argument in arguments])


@pytest.mark.parametrize(
    ("flags", "hours"),
    [
        (["--since=2h"], [21, 22, 23]),
        (["--until=2026-03-02T01:00:00Z"], [0, 1]),
        (["--since=2026-03-02 05:00", "--until=17h", "--timezone=Europe/Berlin"], [4, 5, 6]),
    ],
)
def test_a_file_is_cut_to_the_span(trace, tmp_path, flags, hours):
    assert run(convert, trace, tmp_path / "out.parquet", *flags).exit_code == 0
    assert pq.read_table(tmp_path / "out.parquet")["players"].to_pylist() == hours


def test_an_empty_span_names_the_recordings_own(trace, tmp_path):
    failed = run(convert, trace, tmp_path / "out.parquet", "--since=2027-01-01")
    assert "runs from 2026-03-02T00:00:00Z to 2026-03-02T23:00:00Z" in str(failed.exception)


def test_progress_shows_when_output_is_redirected(trace, tmp_path, monkeypatch):
    monkeypatch.setattr(_progress, "SECONDS_BETWEEN_LINES", 0)
    assert "Replaying: 100%" in run(replay, trace, "--out", tmp_path / "out").stderr
