"""`python -m bench.phone.bots NAME [ARGUMENT...]` runs a bot that can reach only this machine."""

import sys
from importlib import import_module
from typing import Any


def stay_on_loopback(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError(f"the benchmark refuses {host!r}")


if __name__ == "__main__":
    sys.addaudithook(stay_on_loopback)
    import_module(f"bench.phone.bots.{sys.argv[1]}").main(*sys.argv[2:])
