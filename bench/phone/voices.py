"""Gives callers a voice: `python -m bench.phone.voices CALLERS.json` fills the cache.

A TTS ends a fragment with a falling tone, which would mislead a detector that listens. So each
turn is synthesised whole, and its pauses are put in afterwards.
"""

import re
import sys
from functools import cache
from hashlib import sha256
from itertools import pairwise
from pathlib import Path

import anyio
import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bench.phone.callers import SEED, Caller, Turn
from bench.processes import ROOT
from orchestrator.providers import Piper

Samples = NDArray[np.float32]

RATE = 8000
PER_MS = RATE // 1000
CACHE = ROOT / ".bench" / "synthetic-speech"
SPEECH_RMS = 2500
AUDIBLE = 150
QUIET_SNR_DB = 40
NOISY_SNR_DB = 15
NOISE_S = 20
BABBLERS = 8
LONGEST_GAP_MS = 100
"""The voice's own silences are cut to this, so that every pause is one that was drawn."""
FADE_MS = 5


class Clip(Struct):
    pcm: bytes
    word_ends_ms: list[int]


class Word(Struct):
    """From its first audible sample to its last."""

    text: str
    start: int
    end: int


def utter(clip: Clip, turn: Turn) -> tuple[Samples, list[Word]]:
    """The turn from its first sound to its last, with its pauses."""
    sound = _scaled(np.frombuffer(clip.pcm, np.int16), SPEECH_RMS)
    edges = [0, *(ms * PER_MS for ms in clip.word_ends_ms[:-1]), len(sound)]
    spans = [_audible(sound, *span) for span in pairwise(edges)]
    pieces: list[Samples] = []
    words: list[Word] = []
    for index, (text, (start, end)) in enumerate(zip(turn.text.split(), spans, strict=True)):
        piece = sound[start:end].copy()
        if index in turn.pauses:
            _fade_in(pieces[-1][::-1])
            _fade_in(piece)
            pieces.append(np.zeros(turn.pauses[index] * PER_MS, np.float32))
        elif index:
            pieces.append(sound[spans[index - 1][1] : start][: LONGEST_GAP_MS * PER_MS])
        at = sum(map(len, pieces))
        words.append(Word(text, at, at + len(piece)))
        pieces.append(piece)
    return np.concatenate(pieces), words


def background(caller: Caller, clips: list[Clip]) -> Samples:
    """A loop of hiss. A noisy caller's is louder, and half of it is a babble of reversed speech."""
    random, size = np.random.default_rng(caller.seed), NOISE_S * RATE
    hiss = _scaled(np.convolve(random.normal(size=size), np.hanning(7), "same"), 1)
    if caller.turns[0].kind != "noisy":
        return _scaled(hiss, SPEECH_RMS / 10 ** (QUIET_SNR_DB / 20))
    speech = np.resize(np.frombuffer(b"".join(it.pcm for it in clips), np.int16)[::-1], size)
    voices = [np.roll(speech, shift) for shift in random.integers(size, size=BABBLERS)]
    return _scaled(
        hiss + _scaled(np.sum(voices, axis=0), 1), SPEECH_RMS / 10 ** (NOISY_SNR_DB / 20)
    )


def cached_clips(caller: Caller) -> list[Clip]:
    files = (_file(caller.voice, turn.text) for turn in caller.turns)
    return [msgspec.msgpack.decode(file.read_bytes(), type=Clip) for file in files]


async def synthesize(voice: str, text: str) -> Clip:
    made = [it async for it in _piper(voice)(text)]
    pcm = b"".join(it for it in made if isinstance(it, bytes))
    timings = [it for it in made if not isinstance(it, bytes)]
    # A word that the voice did not time gets its share by letters.
    known = {0: 0, len(text): len(pcm) // 2 // PER_MS} | {it.chars: it.ms for it in timings}
    chars, times = zip(*sorted(known.items()), strict=True)
    ends = np.interp([word.end() for word in re.finditer(r"\S+", text)], chars, times)
    return Clip(pcm, [round(ms) for ms in ends])


@cache
def _piper(voice: str) -> Piper:
    import onnxruntime

    onnxruntime.set_seed(SEED)
    return Piper(voice, sample_rate=RATE)


def _file(voice: str, text: str) -> Path:
    return CACHE / f"{voice}-{sha256(text.encode()).hexdigest()[:16]}.msgpack"


def _audible(sound: Samples, start: int, end: int) -> tuple[int, int]:
    loud = start + np.flatnonzero(np.abs(sound[start:end]) >= AUDIBLE)
    return (int(loud[0]), int(loud[-1]) + 1) if len(loud) else (start, end)


def _fade_in(sound: Samples) -> None:
    head = sound[: FADE_MS * PER_MS]
    head *= np.linspace(0, 1, len(head))


def _scaled(sound: NDArray[np.number], rms: float) -> Samples:
    floats = sound.astype(np.float32)
    return floats * np.float32(rms / np.sqrt(np.mean(floats**2)))


async def main(callers: str) -> None:
    CACHE.mkdir(exist_ok=True)
    for caller in msgspec.json.decode(Path(callers).read_bytes(), type=list[Caller]):
        for turn in caller.turns:
            if not (file := _file(caller.voice, turn.text)).exists():
                file.write_bytes(msgspec.msgpack.encode(await synthesize(caller.voice, turn.text)))


if __name__ == "__main__":
    anyio.run(main, sys.argv[1])
