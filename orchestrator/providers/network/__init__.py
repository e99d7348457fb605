"""What HTTP and WebSocket connections share."""

import ssl
from collections.abc import Callable
from functools import cache
from ipaddress import ip_address

BAD_KEY = "the API key is missing or wrong"
NO_REDIRECTS = "redirects are not followed; set the final URL"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def tls_context(make: Callable[[], ssl.SSLContext]) -> ssl.SSLContext:
    """Loading certificates stalls every call on the loop, so each trust store is loaded once."""
    return _loaded(make, ssl.get_default_verify_paths())


@cache
def _loaded(make: Callable[[], ssl.SSLContext], _store: ssl.DefaultVerifyPaths) -> ssl.SSLContext:
    return make()
