"""The manual's echo figures: python -m tests.runtime.measure_echo CALLERS VOICE...

Each is a folder of WAV files, with the words of each in a .txt file beside it. A voice's files are
the sentences of one turn, and a caller's begins with its first sound.
"""

import sys
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import median
from time import thread_time
from unittest.mock import patch

import soundfile
import soxr

from orchestrator.runtime.vad import echo
from orchestrator.testing import run_virtual
from tests.runtime.echoing import FRAME_MS, VOICE_RATE, Line, Speech, talk

DELAYS_MS, NOISES_DB, REVERBS_S = (20, 150, 400, 700), (-70, -50), (0.05, 0.2, 0.4)
ONSETS_MS = (700, 3300)


def recordings(folder):
    for path in sorted(Path(folder).glob("*.wav")):
        samples, rate = soundfile.read(path, dtype="int16")
        yield Speech(path.with_suffix(".txt").read_text(), soxr.resample(samples, rate, VOICE_RATE))


def answered(call):
    return " ".join(text for role, text in call.said[1:] if role == "user")


def alone(gain_db, voices, **fields):
    paused = cut = 0
    cases = list(product(DELAYS_MS, NOISES_DB))
    for n, (delay_ms, noise_db) in enumerate(cases):
        line = Line(gain_db, delay_ms, noise_db, REVERBS_S[n % 3], (8000, 16_000)[n // 4])
        line.late, line.peak = 0.3 * (n % 5 == 0), 6000 if n == 3 else line.peak
        call = run_virtual(talk(line, [voices[(n + n // 2) % len(voices)]], seed=n, **fields))
        paused += bool(call.speaker.stops)
        cut += bool(answered(call))
    return f"of {len(cases)} calls, {paused} paused and {cut} answered their own words"


def stopped_after(call, at_ms):
    """The end of the call stops the bot too, but not within two seconds of the caller."""
    return next((ms - at_ms for ms in call.speaker.stops if 0 < ms - at_ms < 2000), None)


def interrupted(gain_db, voices, callers):
    waits, heard, cases = [], 0, list(product(callers, ONSETS_MS))
    for n, (caller, at_ms) in enumerate(cases):
        line = Line(gain_db, DELAYS_MS[n // 2 % 4], -60, REVERBS_S[n % 3])
        turn, seconds = voices[n // 2 % len(voices)], at_ms / 1000 + 5
        call = run_virtual(talk(line, [turn], caller, at_ms, seconds=seconds, seed=n))
        waits += filter(None, [stopped_after(call, at_ms)])
        own = set(caller.text.split()).difference(*(it.text.split() for it in turn))
        heard += not own.isdisjoint(answered(call).split())
    timing = f"median {median(waits)} ms, longest {max(waits)}"
    return f"of {len(cases)} callers, {len(waits)} stopped it ({timing}) and {heard} were answered"


def held_up(at_ms, voices, callers):
    """How much later the comparison makes a caller stop the bot on a clean line."""

    def wait(caller, turn):
        call = talk(Line(None, noise_db=-60), [turn], caller, at_ms, seconds=at_ms / 1000 + 0.6)
        return stopped_after(run_virtual(call), at_ms)

    cases = list(product(callers, voices))
    with not_compared():
        bare = [wait(*case) for case in cases]
    late = [ms for case, it in zip(cases, bare, strict=True) if (ms := wait(*case) - it)]
    return f"{len(late)} of {len(cases)} later, by {sorted(late)} ms"


@contextmanager
def timed():
    """Prints the CPU that the echo check takes for each second of the microphone's audio."""
    spent, heard = [], []

    def timing(name):
        method = getattr(echo.EchoDetector, name)

        def timed_method(*args):
            heard.extend([FRAME_MS / 1000] * (name == "hear"))
            began, result = thread_time(), method(*args)
            spent.append(thread_time() - began)
            return result

        return timed_method

    names = ("hear", "play", "explains", "review", "came_back")
    with patch.multiple(echo.EchoDetector, **{name: timing(name) for name in names}):
        yield
    print(f"  {1000 * sum(spent) / sum(heard):.2f} ms of CPU a second")


def not_compared():
    return patch.object(echo, "_has_numpy", bool)


def main(callers, *voices):
    callers, voices = list(recordings(callers)), [list(recordings(it)) for it in voices]
    with not_compared():
        print("Not compared, -18 dB:", alone(-18, voices))
        print("Not compared, no echo:", interrupted(None, voices, callers))
    for gain_db in (None, -30, -18, -6):
        with timed():
            print(f"{gain_db} dB:", alone(gain_db, voices))
            print(" ", interrupted(gain_db, voices, callers))
    for at_ms in (300, 600, 900, 1200, 1800, 2600):
        print(f"No echo, a caller at {at_ms} ms:", held_up(at_ms, voices, callers))


if __name__ == "__main__":
    main(*sys.argv[1:])
