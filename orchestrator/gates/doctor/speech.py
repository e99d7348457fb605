"""Has a TTS say one sentence, and an ASR hear it."""

from array import array
from math import pi, sin

import anyio

from orchestrator.gates.doctor.exam import Exam, RequestExam
from orchestrator.gates.doctor.results import Check
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.microphone import is_loud
from orchestrator.runtime.probes import FRAME_MS, PAUSE_MS
from orchestrator.runtime.resampling import roughly_resampled
from orchestrator.runtime.speakers import ClockSpeaker
from orchestrator.text.boundaries import is_speakable
from turn_events import inputs as i
from turn_events.base import Event

# The share of its time for which an ASR waits for a TTS to give it speech.
WAIT_FOR_SPEECH = 0.4
TONE_MS = 600


class Speech:
    """What the first TTS to work has said, for an ASR to hear."""

    def __init__(self, voices: int) -> None:
        self.pcm = b""
        self.settled = anyio.Event()
        self._voices = voices
        if not voices:
            self.settled.set()

    def offer(self, pcm: bytes) -> None:
        """Each TTS does this once, with nothing if it failed."""
        self.pcm = self.pcm or pcm
        self._voices -= 1
        if self.pcm or not self._voices:
            self.settled.set()


class _Tape(ClockSpeaker):
    pcm = b""

    def play(self, pcm: bytes) -> None:
        self.pcm += pcm
        super().play(pcm)


class _SpeechExam(Exam):
    def __init__(self, speech: Speech, bot: Bot, check: Check, timeout_s: float) -> None:
        super().__init__(bot, check, timeout_s)
        self.speech = speech


class TtsExam(_SpeechExam, RequestExam):
    awaited = "audio"
    deadline = "tts_ms"

    async def exchange(self) -> None:
        self._tape = _Tape(self.bot.sample_rate)
        try:
            async with self.call(self._tape, tts=self.service) as session:
                session.append(i.Say((self.bot.spoken_language.probe,)))
        finally:
            self.speech.offer(self._tape.pcm if self.check.status == "ok" else b"")

    def see(self, event: Event) -> None:
        if isinstance(event, i.AudioChunk):
            self.note_output(event)
        elif not isinstance(event, i.TurnComplete):
            super().see(event)
        elif is_loud(self._tape.pcm):
            self.judge("ok", "to the first audio")
        else:
            self.fail(
                "empty", f"it answered with {'only silence' if self._tape.pcm else 'no audio'}"
            )


class AsrExam(_SpeechExam):
    """It is timed from the end of the sound. With no TTS that works, the sound is a tone."""

    awaited = "transcript"
    _ends_at: float | None = None
    _has_speech = _noticed = False

    async def exchange(self) -> None:
        with anyio.move_on_after(self.timeout_s * WAIT_FOR_SPEECH):
            await self.speech.settled.wait()
        rate, self._has_speech = self.bot.mic_rate, bool(self.speech.pcm)
        sound = roughly_resampled(self.speech.pcm, self.bot.sample_rate, rate) or _tone(rate)
        size = 2 * (rate * FRAME_MS // 1000)
        frames = [sound[at : at + size] for at in range(0, len(sound), size)]
        while len(frames) > 1 and not is_loud(frames[-1]):
            frames.pop()
        async with self.call(asr=self.service) as session:
            self._ends_at = len(frames) * FRAME_MS * 1000
            began = anyio.current_time()
            for count, frame in enumerate(frames + [bytes(size)] * (PAUSE_MS // FRAME_MS), 1):
                await anyio.sleep_until(began + count * FRAME_MS / 1000)
                session.hear(frame)
            session.end_audio()

    def see(self, event: Event) -> None:
        self._noticed |= isinstance(event, i.SpeechStarted | i.UserText)
        if not (isinstance(event, i.UserText) and event.final):
            return
        late_ms = round((event.t - (self._ends_at or event.t)) / 1000)
        if self._has_speech and not is_speakable(event.text):
            if late_ms >= 0:
                self.fail("empty", "it heard no words in the TTS's speech")
            return
        self.check.latency_ms = max(0, late_ms)
        if self._has_speech:
            self.judge("ok", "from the end of speech to its final")
        else:
            self.judge("ok", "from the end of a tone to its final; no TTS gave it words to hear")

    def time_is_up(self) -> None:
        if self._ends_at is not None and not (self._has_speech or self._noticed):
            self.judge("unsure", "no error, but no answer to a tone; no TTS gave it words to hear")
        super().time_is_up()


def _tone(rate: int) -> bytes:
    count = rate * TONE_MS // 1000
    return array("h", [int(8000 * sin(2 * pi * 220 * n / rate)) for n in range(count)]).tobytes()
