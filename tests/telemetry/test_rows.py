import pyarrow as pa
import pytest

from loadsel.errors import InputError
from loadsel.telemetry.rows import batch_from_rows
from tests.support import MONDAY, settings


def samples(rows, **values):
    return batch_from_rows(pa.Table.from_pylist(rows), settings(**values), now=MONDAY).to_pylist()


@pytest.mark.parametrize("timestamp", [MONDAY // 1000, MONDAY / 1000, "2026-01-05T01:00:00+01:00", None])
def test_every_form_of_time_means_the_same(timestamp):
    assert samples([{"server": "a", "timestamp": timestamp, "players": 1}])[0]["time"] == MONDAY


def test_labels_name_the_pool_and_empty_cells_are_not_samples():
    rows = [{"server": "007", "region": "NA", "mode": "pvp", "players": 3, "cpu": None}]
    [sample] = samples(rows, pool_by=["region", "mode"])
    assert (sample["server"], sample["pool"], sample["metric"]) == ("007", "NA/pvp", "players")


@pytest.mark.parametrize(
    ("rows", "field"),
    [
        ([{"players": 1}], "server"),
        ([{"server": "a", "players": "many"}], "players"),
        ([{"server": "a", "players": 1, "timestamp": MONDAY}], "timestamp"),
        ([{"server": "a", "players": 1, "timestamp": "yesterday"}], "timestamp"),
        ([{"server": "a", "players": 1, "state": "drainig"}], "state"),
        ([{"server": "a", "players": 1, "pool": pool} for pool in ("eu", "us")], "server"),
    ],
)
def test_a_bad_row_names_its_field(rows, field):
    with pytest.raises(InputError, match=f"^{field}: "):
        samples(rows)
