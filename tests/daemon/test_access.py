import base64
import socket
import ssl
import subprocess
import urllib.request
from urllib.parse import urlsplit

import pytest

from loadsel.errors import InputError
from loadsel_daemon.config import Config
from loadsel_daemon.http.server import Listener
from tests.daemon.rig import Rig

TOKEN = "s3cret+token"
ROW = b'{"server": "a", "players": 3}'


@pytest.mark.parametrize(
    ("query", "authorization", "status"),
    [
        ("", f"Bearer {TOKEN}", 204),
        ("", f"Token {TOKEN}", 204),
        ("", "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode(), 204),
        (f"?token={TOKEN}", "", 204),
        ("?u=anyone&p=s3cret%2Btoken", "", 204),
        ("", "", 401),
        ("?token=s3cret", "Bearer wröng", 401),
        ("", "Basic not-base64", 401),
    ],
)
async def test_a_token_is_taken_in_each_form(aiohttp_client, query, authorization, status):
    rig = await Rig(aiohttp_client).start(token=TOKEN)
    response = await rig.client.post(
        f"/v1/samples{query}", data=ROW, headers={"Authorization": authorization}
    )
    assert response.status == status
    assert (await rig.history(f"?token={TOKEN}")).num_rows == (status == 204)


async def test_only_the_probes_need_no_token(aiohttp_client):
    rig = await Rig(aiohttp_client).start(token=TOKEN)
    routes = {(route.method, route.resource.canonical) for route in rig.client.app.router.routes()}
    open_paths = {path for method, path in routes if (await rig.client.request(method, path)).status != 401}
    assert open_paths == {"/healthz", "/readyz"}


async def test_the_scaler_token_opens_only_the_scalers_endpoints(aiohttp_client):
    rig = await Rig(aiohttp_client).start(token=TOKEN, scaler_token="for-scalers")
    routes = {(route.method, route.resource.canonical) for route in rig.client.app.router.routes()}

    async def opened_by(token):
        answers = [(path, await rig.client.request(m, path, params={"token": token})) for m, path in routes]
        return {path for path, answer in answers if answer.status != 401} - {"/healthz", "/readyz"}

    assert await opened_by("for-scalers") == {"/v1/agones", "/v1/size"} < await opened_by(TOKEN)
    assert not await opened_by("")


def test_the_two_tokens_must_differ():
    with pytest.raises(InputError, match=r"^scaler_token: give one that differs"):
        Config.checked({"token": TOKEN, "scaler_token": TOKEN})
    with pytest.raises(InputError, match=r"^scaler_token: set token too"):
        Config.checked({"scaler_token": TOKEN, "allow_anonymous": True})


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:3000", "Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "rebound.example:9480", "Origin": "http://rebound.example:9480"}, 403),
        ({"Host": "localhost:9480", "Origin": "http://localhost:9480"}, 204),
        ({"Host": "[::1]:9480"}, 204),
    ],
)
async def test_a_page_from_another_origin_cannot_push(aiohttp_client, headers, status):
    rig = await Rig(aiohttp_client).start()
    assert (await rig.post(ROW, headers=headers)).status == status


def test_listening_beyond_loopback_needs_a_token_or_a_flag():
    with pytest.raises(InputError, match=r"^token: .*--allow-anonymous"):
        Listener(Config.checked({"listen": "0.0.0.0:9480"}))
    for values in ({"token": TOKEN}, {"allow_anonymous": True}):
        Listener(Config.checked({"listen": "0.0.0.0:9480"} | values))  # nothing is bound yet


@pytest.mark.parametrize("token", ["", " ", 123456789])
@pytest.mark.parametrize("field", ["token", "scaler_token"])
def test_a_bad_token_is_refused_without_being_quoted(field, token):
    with pytest.raises(InputError, match=rf"^{field}: give text") as refusal:
        Config.checked({field: token})
    assert "123456789" not in str(refusal.value)


def test_tls_serves_and_the_token_reaches_no_log_page_or_file(start_daemon, program, tmp_path):
    pem = tmp_path / "server.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=loadsel"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    subprocess.run([program("openssl"), *request.split(), *options], check=True, capture_output=True)
    daemon = start_daemon("run", "--token", TOKEN, "--tls-cert", pem)
    context, address = ssl.create_default_context(cafile=pem), urlsplit(daemon.url)

    def fetch(path, body=None):
        with urllib.request.urlopen(f"{daemon.url}{path}?token={TOKEN}", body, context=context) as response:
            return response.read()

    plain = socket.create_connection((address.hostname, address.port))
    with context.wrap_socket(plain, server_hostname=address.hostname) as connection:
        connection.sendall(f"GET /metrics?token={TOKEN} and more HTTP/1.1\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    pages = fetch("/v1/samples", ROW) + fetch("/metrics") + fetch("/v1/actions")
    assert (address.scheme, daemon.stop()) == ("https", 0)
    files = b"".join(path.read_bytes() for path in (tmp_path / "loadsel-state").rglob("*") if path.is_file())
    assert b"s3cret" not in pages + files + daemon.log.encode()
