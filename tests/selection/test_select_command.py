import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from loadsel.errors import InputError
from loadsel.selection.methods import SELECTION_METHODS
from loadsel_daemon.cli.select import command


@pytest.fixture
def frame():
    x = np.random.default_rng(0).normal(size=(300, 6))
    frame = pd.DataFrame(x * [1e6, 1e-3, 1, 1, 1, 1], columns=["bytes", "[red]queue", "a", "b", "c", "d"])
    return frame.assign(tick=2 * x[:, 0] + x[:, 1], slow=np.where(2 * x[:, 0] + x[:, 1] > 0, "yes", "no"))


@pytest.fixture
def select(tmp_path):
    def run(frame, *arguments):
        frame.to_parquet(tmp_path / "table.parquet")
        result = CliRunner().invoke(
            command, [str(tmp_path / "table.parquet"), *arguments], catch_exceptions=False
        )
        return json.loads(result.output) if "--json" in arguments else result.output

    return run


@pytest.mark.parametrize("method", SELECTION_METHODS)
def test_every_method_ranks_every_column(select, frame, method):
    result = select(frame, "--target=slow", "--ignore=tick", f"--method={method}", "-k2", "--json")
    assert result["task"] == "classification" and result["selected"][0] == "bytes"
    assert [row["selected"] for row in result["ranking"]] == [True] * 2 + [False] * 4


@pytest.mark.parametrize("method", SELECTION_METHODS)
def test_noise_in_large_units_does_not_win(select, frame, method):
    frame = frame.assign(bytes=frame["bytes"] / 1e6, c=frame["c"] * 1e9)
    result = select(frame, "--target=slow", "--ignore=tick", f"--method={method}", "-k1", "--json")
    assert result["selected"] == ["bytes"]


def test_an_untidy_table_gives_the_answer_and_says_what_was_done(select, frame):
    frame = frame.assign(idle=3, blank=np.nan, flag=pd.array([True, None, False] * 100))
    frame.loc[:4, "bytes"], frame.loc[7, "a"], frame.loc[9:10, "tick"] = np.nan, np.inf, np.nan
    result = select(frame, "--target=tick", "--json")
    assert result["selected"] == ["bytes", "[red]queue"]
    assert result["skipped"] == {"slow": "not numeric", "idle": "constant", "blank": "empty"}
    assert result["filled"] == {"bytes": 5, "a": 1, "flag": 99} and result["rows_without_target"] == 2
    text = select(frame, "--target=tick")
    assert "keeps 2 of 7 columns" in text and "[red]queue" in text and "constant: idle" in text


def test_rows_are_put_in_time_order_however_dates_are_written(select, frame):
    days = pd.date_range("2026-01-01", periods=300)
    result = select(frame.assign(Date=days), "--target=tick", "--json")
    typed = frame.assign(Date=days.strftime("%d/%m/%Y"))[::-1].reset_index(drop=True)
    assert result["ordered_by"] == "Date" and result == select(typed, "--target=tick", "--json")
    short = frame.assign(Date=days.strftime("%y-%m-%d"))
    assert result == select(short, "--target=tick", "--dates=year-first", "--json")
    with pytest.raises(InputError, match="only 0 rows"):
        select(short[:0], "--target=tick")


def test_the_flag_that_a_doubtful_number_asks_for_settles_it(tmp_path):
    rows = "".join(f'{n},{n * 7 % 11},"{1000 + 5 * n:,}"\n' for n in range(100))
    (tmp_path / "t.csv").write_text(f"players,noise,bytes\n{rows}")
    arguments = [str(tmp_path / "t.csv"), "--target=bytes", "-k1", "--json"]
    assert "--decimal" in str(CliRunner().invoke(command, arguments).exception)
    assert json.loads(CliRunner().invoke(command, [*arguments, "--decimal=point"]).output)["selected"] == [
        "players"
    ]


def test_saved_row_numbers_do_not_explain_a_sorted_target(frame, tmp_path):
    frame.sort_values("slow", ignore_index=True).drop(columns="tick").to_csv(tmp_path / "table.csv")
    output = CliRunner().invoke(command, [str(tmp_path / "table.csv"), "--target=slow", "--json"]).output
    result = json.loads(output)
    assert result["selected"][0] == "bytes" and result["skipped"] == {"column 1": "row numbers"}


def test_a_ranking_of_noise_says_so(select, frame):
    assert "may be luck" in select(frame[["a", "b", "c", "d"]], "--target=a")
    assert "may be luck" not in select(frame, "--target=tick")


def test_the_classes_are_listed_so_that_slips_show(select, frame):
    assert "Classes: No (1), no (149), yes (150)" in select(
        frame.assign(slow=["No", "yes"] + ["no", "yes"] * 149), "--target=slow"
    )
    assert select(frame.assign(slow=[19, 20] * 150), "--target=slow", "--json")["classes"] == {
        "19": 150,
        "20": 150,
    }


def test_unix_times_order_the_rows_and_may_have_no_gaps(select, frame):
    frame = frame.assign(unix_time=1.7e9 + np.arange(300))
    assert select(frame, "--target=tick", "--json")["ordered_by"] == "unix_time"
    frame.loc[5, "unix_time"] = np.nan
    with pytest.raises(InputError, match="unix_time is empty in 1 row"):
        select(frame, "--target=tick")


def test_a_gap_is_used_or_refused(select, frame):
    with pytest.raises(InputError, match="a gap of 300 rows leaves none"):
        select(frame, "--target=tick", "--gap=300")
    with pytest.raises(InputError, match="--gap: mrmr does not test on later rows"):
        select(frame, "--target=tick", "--gap=10", "--method=mrmr")


def test_words_under_a_name_for_time_can_be_ignored(select, frame):
    frame = frame.assign(time=["morning", "night"] * 150)
    with pytest.raises(InputError, match="--ignore"):
        select(frame, "--target=tick")
    assert select(frame, "--target=tick", "--ignore=time", "--json")["ordered_by"] is None


def test_a_duration_called_time_is_ranked(select, frame):
    result = select(frame.rename(columns={"bytes": "time"}), "--target=tick", "--json")
    assert result["selected"][0] == "time" and result["ordered_by"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target=tik"], "try one of tick"),
        (["--target=tick", "-k7"], "only 6 columns"),
        (["--target=slow", "--task=regression"], "numeric target"),
        (["--target=tick", "--method=pca-logistic"], "class labels"),
    ],
)
def test_mistakes_are_named(select, frame, arguments, message):
    with pytest.raises(InputError, match=message):
        select(frame, *arguments)


def test_columns_may_be_named_in_any_case(select, frame):
    result = select(
        frame.rename(columns=str.upper), "--target=tick", "--ignore=slow", "--method=mrmr", "--json"
    )
    assert (result["target"], result["selected"][0]) == ("TICK", "BYTES")
