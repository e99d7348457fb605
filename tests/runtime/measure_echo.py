"""The echo figures of docs/vad.md: python -m tests.runtime.measure_echo CALLERS VOICE...

Each is a folder of WAV files, with the words of each in a .txt file beside it. A voice's files are
the sentences of one turn, and a caller's begins with its first sound.
"""

import sys
from itertools import product
from pathlib import Path
from statistics import median
from unittest.mock import patch

import soundfile
import soxr

from orchestrator.runtime.vad import echo
from orchestrator.testing import run_virtual
from tests.runtime.echoing import VOICE_RATE, Line, Speech, talk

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


def interrupted(gain_db, voices, callers):
    waits, heard = [], 0
    for n, (caller, at_ms) in enumerate(product(callers, ONSETS_MS)):
        line = Line(gain_db, DELAYS_MS[n // 2 % 4], -60, REVERBS_S[n % 3])
        turns, seconds = [voices[n // 2 % len(voices)]], at_ms / 1000 + 5
        call = run_virtual(talk(line, turns, caller, at_ms, seconds=seconds, seed=n))
        waits.append(next((ms - at_ms for ms in call.speaker.stops if ms > at_ms), 5000))
        heard += any(word in answered(call) for word in caller.text.split())
    return f"median {median(waits)} ms of {waits}, and {heard} reached the model"


def main(callers, *voices):
    callers, voices = list(recordings(callers)), [list(recordings(it)) for it in voices]
    with patch.object(echo, "_has_numpy", bool):
        print("Not compared, -18 dB:", alone(-18, voices))
        print("Not compared, no echo:", interrupted(None, voices, callers))
    print("No echo:", interrupted(None, voices, callers))
    for gain_db in (-30, -18, -6):
        print(f"{gain_db} dB:", alone(gain_db, voices), "|", interrupted(gain_db, voices, callers))


if __name__ == "__main__":
    main(*sys.argv[1:])
