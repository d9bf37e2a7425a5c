"""Who may call: holders of a token if there is one, and never a web page from elsewhere."""

import base64
import hmac
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from itertools import product
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from loadsel_daemon.config import ServerSettings
from loadsel_daemon.errors import RefusalError
from loadsel_daemon.http.requests import SERVICE

PROBES = ("/healthz", "/readyz")
SCALER_PATHS = ("/v1/agones", "/v1/size")
TOKEN_PARAMETERS = ("token", "p")  # Influx 1 senders put their password in `p`
LOGIN_PARAMETERS = (*TOKEN_PARAMETERS, "u")


@web.middleware
async def check_access(request: web.Request, handler: Handler) -> web.StreamResponse:
    config = request.app[SERVICE].config
    if request.path in PROBES:
        return await handler(request)
    if request.method not in ("GET", "HEAD") and _is_from_another_site(request):
        raise RefusalError(403, "origin", "Origin: a web page from another origin may not send to loadsel")
    if config.token:
        pairs = product(_offered_tokens(request), _tokens_for(request.path, config))
        if not any(hmac.compare_digest(*pair) for pair in pairs):
            raise RefusalError(401, "token", "token: send it as 'Authorization: Bearer TOKEN' or as ?token=")
    elif not config.allow_anonymous and not _is_beyond_dns(request.host, config.address[0]):
        raise RefusalError(403, "host", "Host: use localhost or an IP address, or give loadsel a --token")
    return await handler(request)


async def add_safety_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.setdefault("X-Content-Type-Options", "nosniff")
    response.headers.setdefault("Referrer-Policy", "same-origin")  # the address may hold the token


def _tokens_for(path: str, settings: ServerSettings) -> list[bytes]:
    tokens = (settings.token, settings.scaler_token if path in SCALER_PATHS else None)
    return [token.get_secret_value().encode() for token in tokens if token]


def _offered_tokens(request: web.Request) -> Iterator[bytes]:
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    offers = [request.query.get(name, "") for name in TOKEN_PARAMETERS]
    offers += [offer.replace(" ", "+") for offer in offers]  # a base64 token pasted into a URL as it is
    if scheme.lower() in ("bearer", "token"):
        offers.append(credentials.strip())
    elif scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(credentials).partition(b":")
            yield password or user
    yield from (offer.encode(errors="replace") for offer in offers)


def _is_from_another_site(request: web.Request) -> bool:
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2].lower() != request.host.lower()


@lru_cache(16)
def _is_beyond_dns(host: str, own_name: str) -> bool:
    """Whether the name is safe from DNS rebinding, in which a web page points its own name at loopback."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name in ("localhost", own_name) or bool(ip_address(name))
    except ValueError:
        return False
