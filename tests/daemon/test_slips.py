"""A misspelt name must not pass in silence."""

import pytest

from loadsel import backtest
from loadsel.errors import InputError
from loadsel.times import MINUTE
from loadsel_daemon.cli._dry_run import DryRun, DryRunReport
from loadsel_daemon.config import Config
from tests.daemon.rig import Rig, row
from tests.support import MONDAY, loadsel, readings

EVENT = {"kind": "patch", "start": "2026-01-05T00:00:00Z"}


@pytest.fixture
async def rig(aiohttp_client):
    rig = await Rig(aiohttp_client).start(capacity=100)
    await rig.push([row(MONDAY, pool, pool=pool, players=5) for pool in ("eu", "us")])
    await rig.cycle_at(MONDAY + MINUTE)
    return rig


async def test_only_other_peoples_protocols_and_probes_take_unknown_parameters(rig):
    lenient = set()
    for route in rig.client.app.router.routes():
        if route.method != "HEAD":
            answer = await rig.client.request(
                route.method, path := route.resource.canonical, params={"pol": "eu"}
            )
            if not (await answer.read()).startswith(b"pol: "):
                lenient.add(path)
    assert lenient - {"/query"} == {
        *("/healthz", "/readyz", "/ping"),
        *("/write", "/api/v2/write", "/api/v1/write", "/v1/metrics"),
    }
    assert (await rig.client.get("/v1/actions?pool=eu&pool=us")).status == 400


@pytest.mark.parametrize("name", ["token", "p"])
async def test_a_token_in_the_query_opens_the_controls(rig, name):
    await rig.start(token="secret")
    assert (await rig.client.put("/v1/controls/pause", params={name: "secret"})).status == 200


async def test_pool_filters_actions_and_forecasts(rig):
    async def page(path):
        return await (await rig.client.get(path)).json()

    assert list((await page("/v1/actions?pool=eu"))["pools"]) == ["eu"]
    assert list((await page("/v1/actions"))["pools"]) == ["eu", "us"]
    forecasts = await page("/v1/forecasts?pool=us")
    assert [{entry["pool"] for entry in forecasts[part]} for part in ("servers", "pools")] == [{"us"}] * 2
    for path in ("actions", "forecasts", "decisions"):
        assert (await rig.client.get(f"/v1/{path}?pool=ue")).status == 404


def test_a_replay_refuses_an_event_in_a_pool_that_does_not_exist():
    rows = [row(MONDAY + n * MINUTE, pool="eu", players=1) for n in range(3)]
    with pytest.raises(InputError, match=r"^events: there is no pool 'ue'; give one of eu"):
        backtest(rows, events=[EVENT | {"pool": "ue"}])
    backtest(rows, events=[EVENT | {"pool": "eu"}, EVENT | {"pool": "new"}], pools={"new": {}})


def test_the_replay_command_refuses_it_too(tmp_path):
    (tmp_path / "trace.csv").write_text("timestamp,server,pool,players\n1767571200,a,eu,1\n")
    (tmp_path / "c.toml").write_text('[[events]]\nkind = "patch"\nstart = 2026-01-05T00:00:00Z\npool = "ue"')
    assert (
        "no pool 'ue'" in loadsel("replay", "trace.csv", "--config=c.toml", "--out=out", cwd=tmp_path).stderr
    )


def test_a_check_fails_when_no_series_has_the_label_of_pools(capsys):
    found = DryRun(batches=[readings(MONDAY, a=1)])
    assert not DryRunReport(Config.checked({"pool_by": ["regoin"]}), None).show(found)
    assert "pool_by: no series has 'regoin'" in capsys.readouterr().out


async def test_the_daemon_reports_once_what_no_source_has_sent(rig, caplog):
    await rig.start(pool_by=["regoin"], events=[EVENT | {"pool": "eu"}])
    assert (await rig.client.post("/write", data="game,host=a,region=eu players=1")).status == 204
    for _ in range(4):
        await rig.cycle_at(rig.now + MINUTE)
    assert [message.partition(";")[0] for message in caplog.messages] == [
        "pool_by: no series has 'regoin'",
        "events: there is no pool 'eu'",
    ]
    assert 'loadsel_settings_unmatched{setting="events"} 1.0' in await rig.page()
    assert 'loadsel_settings_unmatched{setting="pool_by"} 1.0' in await rig.page()
    assert (await rig.client.post("/write", data="game,host=b,regoin=eu players=1")).status == 204
    await rig.cycle_at(rig.now + MINUTE)
    assert 'loadsel_settings_unmatched{setting="events"} 0.0' in await rig.page()
