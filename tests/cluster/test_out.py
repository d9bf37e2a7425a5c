"""What `loadsel replay` takes as the load, and what it leaves in its folder."""

import pytest

from tests.support import loadsel


@pytest.fixture
def replay(tmp_path):
    def replay(*flags, header="players"):
        rows = (f"{1_773_424_800 + 300 * n}" + f",{900 + n}" * len(header.split(",")) for n in range(8))
        (tmp_path / "a.csv").write_text("\n".join([f"time,{header}", *rows]))
        return loadsel("replay", "a.csv", "--out", "out", *flags, cwd=tmp_path)

    return replay


def test_the_only_metric_is_the_load(replay):
    done = replay(header="Peak Player Count")
    assert done.returncode == 0
    assert "The load is 'Peak Player Count'" in done.stderr
    assert "pick one with --load" in replay(header="cpu,memory").stderr
    assert replay("--load", "sessions", header="cpu").returncode == 2


def test_a_replay_replaces_the_last_one_and_nothing_else(replay, tmp_path):
    out = tmp_path / "out"

    def files():
        return {str(path.relative_to(out)) for path in out.rglob("*")}

    replay()
    single = files()
    replay("--sweep", "shortage=0.1,0.2")
    assert not list(out.glob("*.parquet"))
    theirs = {"notes.txt", "001-shortage-0.1/notes.txt", "003-copy/report.html"}
    (out / "003-copy").mkdir()
    for name in theirs:
        (out / name).touch()
    swept = files()
    assert replay("--load", "nothing").returncode == 2
    assert files() == swept
    replay()
    assert files() == single | theirs | {"001-shortage-0.1", "003-copy"}
