"""A line that gives the bot's voice back to its microphone, and an ASR that writes down both."""

import asyncio
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import soxr

from orchestrator.runtime.resampling import resampler
from orchestrator.testing.speaker import TapeSpeaker
from tests.runtime.harness import Llm, calling, cascade
from turn_events import SpeechEnded, SpeechStarted, UserText

VOICE_RATE = 24_000
FRAME_MS = 20
AUDIBLE = 20
ASR_LAG_S, ASR_PAUSE_MS, ASR_PARTIAL_MS, ASR_LONGEST_MS = 0.15, 300, 500, 3000


@dataclass
class Speech:
    text: str
    samples: np.ndarray
    """At `VOICE_RATE`."""

    def words(self):
        """The word that each sample belongs to, going by their lengths."""
        words = self.text.split()
        ends = np.cumsum([len(word) + 1 for word in words])
        places = np.arange(len(self.samples)) * ends[-1] / len(self.samples)
        return np.array(words, object)[np.searchsorted(ends, places, "right")]


def babble(text, pitch, seed=0):
    """A syllable for each word, with a pitch and formants of its own."""
    draw, syllables = np.random.default_rng(seed).uniform, []
    for word in text.split():
        along = np.linspace(0, 1, (len(word) + 1) * VOICE_RATE * 60 // 1000)
        tone = pitch * draw(0.85, 1.15) * (1 + draw(-0.15, 0.15) * along)
        phase = 2 * np.pi * np.cumsum(tone) / VOICE_RATE
        formants, harmonics = draw((300, 1000, 2300), (800, 2000, 3200)), np.arange(1, 30)
        gains = (1 / (1 + ((harmonics[:, None] * tone[0] - formants) / 120) ** 2)) @ (1, 0.5, 0.2)
        sound = np.sin(phase[:, None] * harmonics) @ gains
        syllables.append(sound / sound.std() * draw(3000, 5000) * np.sin(np.pi * along) ** 0.5)
    return Speech(text, np.concatenate(syllables))


@dataclass
class Line:
    """The echo goes through a room and a telephone's band, and all of it through 8-bit mu-law."""

    gain_db: float | None = -12
    delay_ms: int = 200
    noise_db: float = -70
    reverb_s: float = 0.2
    rate: int = 8000
    late: float = 0
    """The share of frames that come only with the next."""
    peak: int = 32_767
    """Where the loudspeaker clips."""
    from_ms: int = 0

    def response(self, random):
        t = np.arange(int(self.reverb_s * self.rate) + 1) / self.rate
        room = random.normal(size=len(t)) * 1000 ** -(t / (self.reverb_s or 1))
        room *= 0.7 / np.linalg.norm(room)
        room[0] = 1
        t = np.arange(-32, 33) / self.rate
        band = (6800 * np.sinc(6800 * t) - 600 * np.sinc(600 * t)) * np.hanning(65) / self.rate
        gain = 0 if self.gain_db is None else 10 ** (self.gain_db / 20) / np.linalg.norm(room)
        return np.convolve(room, band) * gain


def companded(samples):
    level = np.round(127 * np.log1p(255 * np.abs(samples).clip(0, 32_000) / 32_768) / np.log(256))
    return (np.sign(samples) * np.expm1(level / 127 * np.log(256)) * 32_768 / 255).astype("<i2")


class Room(TapeSpeaker):
    """`stops` has the times at which it was stopped in mid-speech, in ms."""

    def __init__(self):
        super().__init__(VOICE_RATE)
        self.stops, self._began = [], asyncio.get_running_loop().time()

    def clear(self):
        if self.position() < len(self.tape):
            self.stops.append(round((asyncio.get_running_loop().time() - self._began) * 1000))
        super().clear()


class Transcriber:
    """`words` has the loudest word in each frame of the microphone, or ""."""

    def __init__(self, rate):
        self.words, self.audio = [], bytearray()
        self._frame_bytes = rate * FRAME_MS // 500

    async def __call__(self, microphone):
        heard, later = asyncio.Queue(), asyncio.get_running_loop().call_later
        began, speaking, frames = None, False, 0

        def hear(pcm):
            nonlocal began, speaking, frames
            self.audio += pcm
            frames = len(self.audio) // self._frame_bytes
            if began is None and pcm and self.words[frames - 1]:
                began = frames - 1
                if not speaking:
                    later(ASR_LAG_S, heard.put_nowait, SpeechStarted())
                speaking = True
            paused = not any(self.words[max(0, frames - ASR_PAUSE_MS // FRAME_MS) : frames])
            if speaking and (paused or not pcm):
                speaking = False
                ended = SpeechEnded(frames * FRAME_MS - ASR_PAUSE_MS * paused)
                later(ASR_LAG_S, heard.put_nowait, ended)
            if began is None:
                return
            length_ms = (frames - began) * FRAME_MS
            between_words = self.words[frames - 1] != self.words[frames - 2]
            final = not speaking or (length_ms >= ASR_LONGEST_MS and between_words)
            if final or length_ms % ASR_PARTIAL_MS == 0:
                runs = groupby(filter(None, self.words[began:frames]))
                text = " ".join(word for word, run in runs if len(list(run)) >= 3)
                said = UserText(text, final, audio_ms=began * FRAME_MS)
                later(ASR_LAG_S + 0.001, heard.put_nowait, said)
            if final:
                began = None

        microphone.pipe(hear)
        while True:
            yield await heard.get()


async def talk(line, turns, caller=None, at_ms=0, *, seconds=None, seed=0, **fields):
    """Gives the call, once it is over. Each of the bot's `turns` is a list of its sentences.

    It is cued to say the first, and the caller speaks `at_ms` into the call.
    """
    random, room, asr = np.random.default_rng(seed), Room(), Transcriber(line.rate)
    sentences = [it for turn in turns for it in turn]
    voices = {it.text: it.samples.astype("<i2").tobytes() for it in sentences}
    voice = b"".join(it.samples.astype("<i2").tobytes() for it in sentences)
    script = np.concatenate([it.words() for it in sentences])

    async def tts(text):
        await asyncio.sleep(0.1)
        yield voices.get(text.strip(), bytes(4800))

    seconds = seconds or len(script) / VOICE_RATE + 4
    size, response = line.rate * FRAME_MS // 1000, line.response(random)
    sound = random.normal(0, 32_768 * 10 ** (line.noise_db / 20), int((seconds + 2) * line.rate))
    labels, levels = np.full(len(sound), "", object), np.full(len(sound), max(AUDIBLE, sound.std()))

    def label(at, level, word):
        if level > levels[at + size // 2]:
            labels[at : at + size], levels[at : at + size] = word, level

    if caller:
        samples = soxr.resample(caller.samples.astype(float), VOICE_RATE, line.rate)
        start, words = at_ms * line.rate // 1000, caller.words()
        sound[start : start + len(samples)] += samples
        for at in range(0, len(samples), size):
            label(start + at, samples[at : at + size].std(), words[at * VOICE_RATE // line.rate])

    llm = Llm(*(" ".join(it.text for it in turn) for turn in turns), "Noted.")
    async with calling(
        cascade(llm, tts, mic_rate=line.rate, **{"asr": asr} | fields), room
    ) as call:
        call.cue("Explain")
        played, piece, held = 0, b"", []
        to_line = resampler(VOICE_RATE, line.rate)
        for frame in range(int(seconds * 1000) // FRAME_MS):
            await call.at((frame + 1) * FRAME_MS)
            now, before, played = frame * size, played, room.position()
            pad = bytes.ljust if piece else bytes.rjust  # It has just stopped, or just begun.
            piece = bytes(room.tape[before:played])
            if piece and frame * FRAME_MS >= line.from_ms:
                out = to_line(pad(piece, VOICE_RATE * FRAME_MS // 500, b"\0"))
                echo = np.convolve(np.frombuffer(out, "<i2").clip(-line.peak, line.peak), response)
                at = now + line.delay_ms * line.rate // 1000
                sound[at : at + len(echo)] += echo
                label(at, echo[32 : 32 + size].std(), script[voice.find(piece) // 2])
            asr.words.append(labels[now + size // 2])
            held.append(companded(sound[now : now + size]).tobytes())
            if random.uniform() >= line.late:
                while held:
                    call.hear(held.pop(0))
    call.asr, call.microphone = asr, companded(sound[: len(asr.words) * size]).tobytes()
    return call
