"""A full-screen program on a pseudo-terminal: when it first drew something, and its peak memory."""

import os
import pty
import subprocess
import termios
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from bench.processes import DEADLINE_S, ROOT, RSS_UNITS_PER_MIB, BenchError, Finished

LINES, COLUMNS = 40, 150


def watch(*command: object, first: bytes, last: bytes, leave: bytes) -> Finished:
    """Times how long `first` and `last` take to appear, and then types `leave`."""
    words = [str(word) for word in command]
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (LINES, COLUMNS))
    seen: dict[bytes, float] = {}
    began = time.perf_counter()
    with subprocess.Popen(words, cwd=ROOT, stdin=theirs, stdout=theirs, stderr=theirs) as child:
        os.close(theirs)
        deadline = threading.Timer(DEADLINE_S, child.kill)
        deadline.daemon = True
        deadline.start()
        drawn = b""
        for output in _output(ours):
            drawn = drawn[-100:] + output
            for text in (text for text in (first, last) if text in drawn and text not in seen):
                seen[text] = time.perf_counter() - began
                if len(seen) == 2:
                    os.write(ours, leave)
        _, status, usage = os.wait4(child.pid, 0)
        deadline.cancel()
    os.close(ours)
    if status or len(seen) < 2:
        raise BenchError(f"{' '.join(words)} did not draw its screen: {drawn[-300:]!r}")
    return Finished(seen[last], seen[first], usage.ru_maxrss / RSS_UNITS_PER_MIB, b"")


def _output(terminal: int) -> Iterator[bytes]:
    with suppress(OSError):  # That is how Linux says that the other end has closed.
        while output := os.read(terminal, 1 << 16):
            yield output
