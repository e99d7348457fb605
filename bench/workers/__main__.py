"""`python -m bench.workers MODULE FUNCTION [ARGUMENT...]` prints the function's result as JSON."""

import os
import sys
import time
from importlib import import_module

_NETWORK = {"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"}


def _refuse_network(event: str, _: object) -> None:
    if event in _NETWORK:
        raise OSError("the benchmark refuses the network")


def import_seconds(module: str) -> float:
    """It is here so that nothing else has been imported first, not even `json`."""
    began = time.perf_counter()
    import_module(module)
    return time.perf_counter() - began


def main(module: str, function: str, *arguments: str) -> None:
    sys.addaudithook(_refuse_network)
    result = getattr(import_module(module), function)(*arguments)
    print(import_module("json").dumps(result, default=vars), flush=True)
    os._exit(0)  # The peers' calls are still running, and some take long to close.


if __name__ == "__main__":
    main(*sys.argv[1:])
