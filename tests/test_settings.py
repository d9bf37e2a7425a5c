import pytest

from loadsel.errors import InputError
from loadsel.times import HOUR, MINUTE
from tests.support import settings


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"step": "5"}, "step: '5' is not a duration"),
        ({"step": "0s"}, "step: give a whole number of seconds"),
        ({"step": "10m", "horizon": ["12m"]}, "horizon: 12m is not a multiple of the 10m step; try 10m"),
        ({"capacity": -1}, "capacity: should be greater than 0, not -1"),
        ({"capacity": "nan"}, "capacity: should be a finite number"),
        ({"capcity": 5}, "capcity: there is no such setting"),
        ({"timezone": "Mars/Base"}, "timezone: 'Mars/Base' is not a time zone"),
        ({"pools": {"eu": {"kind": "big"}}}, "pools.eu.kind: should be 'elastic', 'session' or 'persistent'"),
    ],
)
def test_a_bad_setting_is_named_in_one_line(values, message):
    with pytest.raises(InputError) as error:
        settings(**values)
    assert str(error.value).startswith(message)
    assert "\n" not in str(error.value)


def test_default_horizons_round_up_to_the_step():
    assert settings(step="10m").horizon_steps == (2, 6)
    assert settings(step="1h").horizon_steps == (1,)


def test_a_pool_inherits_what_it_does_not_set():
    fleet = settings(capacity=100, boot="1h30m", pools={"eu": {"capacity": 50}})
    assert (fleet.pool("eu").capacity, fleet.pool("eu").boot) == (50, HOUR + 30 * MINUTE)
    assert fleet.pool("us").capacity == 100
