"""What HTTP and WebSocket connections share."""

import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from ipaddress import ip_address
from urllib.request import getproxies, proxy_bypass

from turn_events.base import Failure

BAD_KEY = "the API key is missing or wrong"
NO_REDIRECTS = "redirects are not followed; set the final URL"
MAX_RETRY_AFTER_MS = 3_600_000
"""A longer `Retry-After` from a server counts as this long."""
HTTP_FAILURES: dict[int, Failure] = {401: "auth", 403: "auth", 408: "timeout", 504: "timeout"}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def retry_after_ms(headers: Mapping[str, str]) -> int | None:
    """The wait that a refusal's headers ask for. `retry-after-ms` is OpenAI's and Azure's."""
    for name, unit_ms in (("retry-after-ms", 1), ("retry-after", 1000)):
        with suppress(LookupError, ValueError, OverflowError):
            date = parsedate_tz(headers[name])
            ms = 1000 * (mktime_tz(date) - time.time()) if date else unit_ms * float(headers[name])
            return min(max(round(ms), 0), MAX_RETRY_AFTER_MS)
    return None


def proxy_for(host: str, *schemes: str) -> str | None:
    """The environment's proxy for the first of `schemes` that has one, or else `ALL_PROXY`."""
    if is_loopback(host) or proxy_bypass(host):
        return None
    proxy = next(filter(None, map(getproxies().get, (*schemes, "all"))), None)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def tls_context() -> ssl.SSLContext:
    """Loading certificates stalls every call on the loop, so each trust store is loaded once."""
    return _loaded(ssl.get_default_verify_paths())


@cache
def _loaded(_store: ssl.DefaultVerifyPaths) -> ssl.SSLContext:
    """The system's store. OpenSSL's own is empty in python.org's build for macOS."""
    import httpx2  # Late, as reading a recording needs no network library.

    return httpx2.create_ssl_context()
