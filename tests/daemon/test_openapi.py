"""The OpenAPI description, as the daemon serves it, against the daemon's routes, parameters and answers."""

import json
from dataclasses import replace
from typing import get_args

import pytest
from openapi_core import Config as Checks
from openapi_core import OpenAPI
from openapi_core.testing import MockRequest, MockResponse
from openapi_spec_validator import validate

from loadsel.balance.plan import NoteCode
from loadsel.balance.reasons import SENTENCES
from loadsel.forecast.model import KeptFeature
from loadsel.settings import Event
from loadsel.times import HOUR, MINUTE
from loadsel_daemon.http import controls
from loadsel_daemon.http.parameters import FOREIGN, PARAMETERS
from tests.daemon.rig import Rig, row
from tests.support import MONDAY

METHODS = {"get", "put", "post", "delete"}
FLOOR = {"pool": "eu", "servers": 4, "start": "2026-01-06T18:00:00Z", "end": "2026-01-06T20:00:00Z"}
EVENT = {"kind": "patch", "start": "2026-01-07T18:00:00", "lasts": "2h", "pool": "eu", "repeat": "daily"}
EVENT |= {"timezone": "Europe/Berlin"}
REVIEW = {"request": {"uid": "1", "name": "eu", "status": {"replicas": 3, "allocatedReplicas": 1}}}
CALENDAR = (
    "BEGIN:VCALENDAR\nBEGIN:VEVENT\nSUMMARY:raid\nDTSTART:20260108T180000Z\nEND:VEVENT\nEND:VCALENDAR\n"
)
PROTOBUF = "application/x-protobuf"
# A call, its query, its body as JSON or with its type, and the status that it gets.
CALLS = [
    ("POST /v1/samples", {}, [{"server": "eu-1", "pool": "eu", "players": 130, "state": "ready"}], 204),
    ("POST /v1/samples", {}, {"server": "eu-1", "players": "many"}, 400),
    ("PUT /v1/controls/floors", {}, FLOOR, 200),
    ("PUT /v1/controls/floors", FLOOR, None, 200),
    ("PUT /v1/controls/events", {}, EVENT | {"factor": 2, "skip": ["2026-01-08T18:00:00"]}, 200),
    ("PUT /v1/controls/events", EVENT | {"kind": "sale", "peak": 900, "skip": "2026-01-08T18:00"}, None, 200),
    ("PUT /v1/controls/events", EVENT | {"kind": "fair", "factor": 1.5}, None, 200),
    ("PUT /v1/controls/events", {}, ("text/calendar", CALENDAR), 200),
    ("PUT /v1/controls/pins", {}, {"server": "eu-3"}, 200),
    ("PUT /v1/controls/pause", {}, {"pool": "us"}, 200),
    ("PUT /v1/controls/pause", {}, {"pool": "mars"}, 400),
    ("GET /v1/controls", {}, None, 200),
    ("GET /v1/controls/events", {}, None, 200),
    ("GET /v1/actions", {}, None, 200),
    ("GET /v1/actions", {"pool": "us"}, None, 200),
    ("GET /v1/actions", {"pool": "mars"}, None, 404),
    ("GET /v1/forecasts", {"pool": "eu"}, None, 200),
    ("GET /v1/features", {}, None, 200),
    ("GET /v1/plan", {"ahead": "3d"}, None, 200),
    ("GET /v1/plan", {"pool": "eu", "format": "csv"}, None, 200),
    ("GET /v1/plan", {"ahead": "15d"}, None, 400),
    ("GET /v1/decisions", {"pool": "eu"}, None, 200),
    ("GET /v1/decisions", {"at": "2026-01-05T00:10:00Z"}, None, 200),
    ("GET /v1/decisions", {"since": "2026-01-05T00:00:00Z", "until": "2026-01-05T01:00:00Z"}, None, 200),
    ("GET /v1/size", {"pool": "eu"}, None, 200),
    ("GET /v1/size", {"pool": "us"}, None, 404),
    ("POST /v1/agones", {"pool": "eu"}, REVIEW, 200),
    ("POST /v1/agones", {"pool": "us"}, REVIEW, 404),
    ("DELETE /v1/controls/floors", {}, {"pool": "eu", "servers": 5}, 404),
    ("DELETE /v1/controls/floors", {"pool": "eu"}, None, 200),
    ("DELETE /v1/controls/events", {}, {"kind": "sale"}, 200),
    ("DELETE /v1/controls/events", {"kind": "sale"}, None, 404),
    ("DELETE /v1/controls/pins", {"server": "eu-3"}, None, 200),
    ("DELETE /v1/controls/pause", {"pool": "us"}, None, 200),
    ("GET /v1/history", {"last": "10m"}, None, 200),
    ("POST /api/v1/write", {}, (PROTOBUF, "\0"), 204),
    ("POST /api/v1/write", {}, (PROTOBUF, "no snappy"), 400),
    ("POST /write", {"precision": "s"}, ("text/plain", "game,server=eu-1 players=130"), 204),
    ("POST /write", {}, ("text/plain", "no lines"), 400),
    ("POST /api/v2/write", {"precision": "s"}, ("text/plain", "game,server=eu-1 players=130"), 204),
    ("POST /api/v2/write", {}, ("text/plain", "game,server=eu-1 players=130\nno line"), 422),
    ("GET /ping", {}, None, 204),
    ("GET /ping", {"verbose": "true"}, None, 200),
    ("GET /query", {"q": "CREATE DATABASE game"}, None, 200),
    ("GET /query", {"q": "SHOW DATABASES"}, None, 400),
    ("POST /query", {}, ("application/x-www-form-urlencoded", "q=CREATE+DATABASE+game"), 200),
    ("POST /v1/metrics", {}, {"resourceMetrics": []}, 200),
    ("POST /v1/metrics", {}, (PROTOBUF, "no protobuf"), 400),
    *(("GET /", {name: "eu"}, None, 200) for name in ("find", "pool", "server")),
    *((f"GET {path}", {}, None, 200) for path in ("/metrics", "/healthz", "/readyz", "/openapi.json")),
]


@pytest.fixture
async def rig(aiohttp_client):
    pools = {"eu": {"capacity": 100, "moves": True, "price": 0.1}}
    return await Rig(aiohttp_client).start(token="s3cret", pools=pools, events=[EVENT])


@pytest.fixture
async def description(rig):
    return await (await rig.client.get("/openapi.json?token=s3cret")).json()


def operations(description):
    """By call, each with the query parameters that it takes."""
    shared = description["components"]["parameters"]
    for path, item in description["paths"].items():
        for method in METHODS & item.keys():
            given = (*item.get("parameters", ()), *item[method].get("parameters", ()))
            names = {(shared[p["$ref"].rpartition("/")[2]] if "$ref" in p else p)["name"] for p in given}
            yield f"{method.upper()} {path}", names


def closed(part):
    """Clients must allow for new fields, but here a field that is not described is a fault."""
    if isinstance(part, list):
        return [closed(each) for each in part]
    if not isinstance(part, dict):
        return part
    return ({"additionalProperties": False} if "properties" in part else {}) | {
        name: closed(each) for name, each in part.items()
    }


class Checker:
    """Makes calls, and checks both the request and its answer."""

    def __init__(self, rig, description):
        texts = {"text/csv": bytes.decode, "text/calendar": bytes.decode}
        checks = Checks(spec_validator_cls=None, extra_media_type_deserializers=texts)
        self._client, self._api = rig.client, OpenAPI.from_dict(closed(description), checks)

    async def status_of(self, call, query, body, token="s3cret", **headers):
        method, path = call.split()
        kind, text = body if isinstance(body, tuple) else ("application/json", body and json.dumps(body))
        data, query = text and text.encode(), {name: str(value) for name, value in query.items()}
        headers |= {"Authorization": f"Bearer {token}", "Content-Type": kind}
        answer = await self._client.request(method, path, params=query, data=data, headers=headers)
        request = MockRequest(
            "http://localhost", method.lower(), path, args=query, data=data, content_type=kind
        )
        if answer.ok:
            self._api.validate_request(request)
        response = MockResponse(await answer.read(), answer.status, dict(answer.headers), answer.content_type)
        self._api.validate_response(request, response)
        return answer.status


async def test_it_is_valid_and_has_every_route_and_parameter(rig, description):
    validate(description)
    routes = (route for route in rig.client.app.router.routes() if route.method != "HEAD")
    described, taken = dict(operations(description)), {}
    assert described.keys() == {f"{route.method} {route.resource.canonical}" for route in routes}
    for call, names in described.items():
        if (path := call.split()[1]) not in FOREIGN and names:
            taken[path] = taken.get(path, set()) | names
    assert taken == {path: set(names) for path, names in PARAMETERS.items()}


async def test_its_fields_and_codes_are_those_of_the_code(description):
    schemas = description["components"]["schemas"]
    bodies = (controls.Pause, controls.Pin, controls.TimedFloor, controls.WhichFloors, controls.WhichEvents)
    for body in (*bodies, Event):
        schema, fields = schemas[body.__name__], body.model_fields
        assert schema["properties"].keys() == fields.keys()
        assert set(schema.get("required", ())) == {name for name in fields if fields[name].is_required()}
    assert set(schemas["Rule"]["enum"]) == SENTENCES.keys()
    assert set(schemas["Note"]["properties"]["code"]["enum"]) == set(get_args(NoteCode))


async def test_real_requests_and_answers_fit_it(rig, description):
    checker, advisor = Checker(rig, description), rig.service.advisor
    loads = {"eu-1": 130, "eu-2": 10, "eu-3": 90, "us-1": 5}
    backfill = range(MONDAY - 110 * HOUR, MONDAY, 20 * MINUTE)
    for times in (backfill, *([MONDAY + minute * MINUTE] for minute in range(12))):
        rows = [row(time, name, pool=name[:2], players=loads[name]) for time in times for name in loads]
        assert (await rig.post(rows, params={"token": "s3cret"})).status == 204
        await rig.cycle_at(max(MONDAY, times[-1] + MINUTE))
    kept = KeptFeature("logins, 5m earlier", "logins", 1.0, 5 * MINUTE, 0.5, 0.1)
    advisor.adopt(replace(rig.service.snapshot.model, features=(kept,), fitted_at=MONDAY))
    [eu, _] = rig.service.snapshot.plans
    assert eu.moves and eu.warnings and rig.service.snapshot.outlook.coverage

    for call, query, body, status in CALLS:
        assert await checker.status_of(call, query, body) == status, (call, query)
    described = dict(operations(description))
    assert {call for call, *_, status in CALLS if status < 300} == described.keys()
    tried = {(call.split()[1], name) for call, query, _, status in CALLS if status < 300 for name in query}
    untried = {(call.split()[1], name) for call, names in described.items() for name in names} - tried
    assert not untried


async def test_refusals_fit_it(rig, description):
    checker = Checker(rig, description)
    rig.service.responses = rig.service.snapshot = None  # as before the first cycle
    for call, _ in operations(description):
        is_probe = call in ("GET /healthz", "GET /readyz")
        assert (await checker.status_of(call, {}, None, token="a slip") == 401) != is_probe
        if call.startswith("GET"):
            await checker.status_of(call, {}, None)
            assert await checker.status_of(call, {"pol": "eu"}, None) == 400 or call[4:] in FOREIGN
        else:
            assert await checker.status_of(call, {}, None, Origin="https://example.org") == 403
            assert await checker.status_of(call, {}, {"a": 1}, **{"Content-Encoding": "lzma"}) == 415
