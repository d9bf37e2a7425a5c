"""HTTP requests whose answers are limited in size, and whose errors never show a URL's secrets."""

import os
from typing import Any

import aiohttp

from loadsel.errors import InputError
from loadsel.telemetry.limits import LARGEST_BODY


class SourceError(InputError):
    """A source gave no usable answer."""


class TooMuchError(SourceError):
    """A smaller request might succeed."""


def open_session() -> aiohttp.ClientSession:
    # With no limit on connections, slow targets cannot use them up; none is kept, as there may be thousands.
    connector = aiohttp.TCPConnector(limit=0, force_close=True, ttl_dns_cache=60)
    return aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), headers={"User-Agent": "loadsel"}
    )


async def fetch(
    session: aiohttp.ClientSession, method: str, url: str, seconds: float, **options: Any
) -> tuple[int, bytes]:
    """The status and the body. No redirect is followed, so headers reach only the host that was named."""
    try:
        timeout = aiohttp.ClientTimeout(seconds)
        async with session.request(
            method, url, timeout=timeout, allow_redirects=False, **options
        ) as response:
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > LARGEST_BODY:
                    raise TooMuchError(f"its answer is over {LARGEST_BODY >> 20} MiB")
            return response.status, bytes(body)
    except SourceError:
        raise
    except TimeoutError:
        raise TooMuchError(f"no answer in {seconds:g} s") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise SourceError(cause_of(error)) from None


def cause_of(error: Exception) -> str:
    """Why a connection failed. An exception's own text may quote the URL."""
    number = getattr(error, "errno", None)
    is_plain = isinstance(number, int) and number > 1 and not isinstance(error, aiohttp.ClientSSLError)
    return os.strerror(number or 0).lower() if is_plain else f"no usable answer ({type(error).__name__})"
