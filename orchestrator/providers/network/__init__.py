"""What HTTP and WebSocket connections share."""

import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from ipaddress import ip_address

BAD_KEY = "the API key is missing or wrong"
NO_REDIRECTS = "redirects are not followed; set the final URL"
MAX_RETRY_AFTER_MS = 3_600_000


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


def tls_context(make: Callable[[], ssl.SSLContext]) -> ssl.SSLContext:
    """Loading certificates stalls every call on the loop, so each trust store is loaded once."""
    return _loaded(make, ssl.get_default_verify_paths())


@cache
def _loaded(make: Callable[[], ssl.SSLContext], _store: ssl.DefaultVerifyPaths) -> ssl.SSLContext:
    return make()
