"""The caller's end of a call: it says its turns, and notes when the bot could be heard."""

from itertools import pairwise
from math import inf

import anyio
import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from websockets.asyncio.client import ClientConnection

from bench.phone.callers import Caller, Turn
from bench.phone.outcome import PATIENCE_MS, Heard
from bench.phone.voices import PER_MS, RATE, Clip, Samples, Word, background, utter
from orchestrator.testing.speaker import TapeSpeaker
from orchestrator.testing.twilio import FRAME_MS, PhoneCall

ANSWER_MARK, EARLY_MARK = 6000, 1
"""Of the voice of a reply to a whole turn, and of any other. They survive mu-law."""
BARGE_AFTER_S = 0.8
QUIET_S = 0.6
"""After this much silence, the caller takes the bot to have finished."""

_AUDIBLE, _ANSWER = 500, 5000
_POLL_S = 0.05
_GAP_S = 0.1


class Sound(Struct):
    """A stretch of the bot's speech, as it is played."""

    start: float
    end: float
    answer: bool


class Said(Struct):
    """A turn, whose words are placed by the samples of the whole call."""

    turn: Turn
    words: list[Word]
    following: Turn | None
    answered_at: float = inf
    """When the LLM first began a reply to all of it."""


class TimedSpeaker(TapeSpeaker):
    def __init__(self) -> None:
        super().__init__(RATE)
        self.sounds: list[Sound] = []
        self.cleared_at: list[float] = []

    def play(self, pcm: bytes) -> None:
        start = anyio.current_time() + (len(self.tape) - self.position()) / 2 / RATE
        super().play(pcm)
        levels = np.abs(np.frombuffer(pcm, np.int16))
        if not len(loud := np.flatnonzero(levels >= _AUDIBLE)):
            return
        first, last = (start + int(at) / RATE for at in (loud[0], loud[-1] + 1))
        sound = Sound(first, last, bool(levels.max() >= _ANSWER))
        before = self.sounds[-1] if self.sounds else None
        if before and before.answer == sound.answer and sound.start - before.end < _GAP_S:
            before.end = sound.end
        else:
            self.sounds.append(sound)

    def clear(self) -> None:
        super().clear()
        self.cleared_at.append(now := anyio.current_time())
        self.sounds = [
            Sound(it.start, min(it.end, now), it.answer) for it in self.sounds if it.start < now
        ]


class Script:
    """A caller's sounds, made before the call so that making them delays no other."""

    def __init__(self, caller: Caller, clips: list[Clip]) -> None:
        self.turns = caller.turns
        self.utterances = list(map(utter, clips, caller.turns))
        self.noise = background(caller, clips)


class Line(PhoneCall):
    """Callers say their turn to its end, whatever the bot does, so all bots hear the same."""

    def __init__(self, socket: ClientConnection, call_sid: str, script: Script) -> None:
        self.speaker = TimedSpeaker()
        super().__init__(socket, call_sid, self.speaker)
        self.sent = bytearray()
        self.said: list[Said] = []
        self.words: list[Word] = []
        self.recognized: set[int] = set()
        """Which of `words` reached the ASR. A bot that reconnects may send a word twice."""
        self._script = script
        self._unsent: Samples = np.zeros(0, np.float32)
        self._began = inf

    @property
    def position(self) -> int:
        return len(self.sent) // 2

    def next_frame(self) -> bytes:
        size = FRAME_MS * PER_MS
        at = self.position % len(self._script.noise)
        frame = self._script.noise[at : at + size].copy()
        speech, self._unsent = self._unsent[:size], self._unsent[size:]
        frame[: len(speech)] += speech
        self.sent += (pcm := frame.clip(-32767, 32767).astype(np.int16).tobytes())
        # A frame leaves when its last sample has been said. The least late one sets the clock.
        self._began = min(self._began, anyio.current_time() - self.position / RATE)
        return pcm

    async def converse(self) -> list[Heard]:
        heard, turns = [], self._script.turns
        for turn, following, (sound, words) in zip(
            turns, [*turns[1:], None], self._script.utterances, strict=True
        ):
            placed = [
                Word(it.text, it.start + self.position, it.end + self.position) for it in words
            ]
            self.said.append(said := Said(turn, placed, following))
            self.words += placed
            self._unsent = sound
            heard.append(await self._await_answer(said))
            if following and following.kind.endswith("barge_in"):
                await anyio.sleep(BARGE_AFTER_S)
            else:
                await self._await_silence()
        return heard

    async def _await_answer(self, said: Said) -> Heard:
        await anyio.sleep_until(last := self._began + said.words[-1].end / RATE)
        while True:
            await anyio.sleep(_POLL_S)
            heard = judge(said, self._began, self.speaker.sounds, self.speaker.cleared_at)
            waited = (anyio.current_time() - last) * 1000
            if heard.wait is not None and heard.wait <= waited:
                return heard
            if waited >= PATIENCE_MS:
                return replace(heard, wait=None)

    async def _await_silence(self) -> None:
        while self.speaker.sounds and anyio.current_time() < self.speaker.sounds[-1].end + QUIET_S:
            await anyio.sleep(_POLL_S)


def judge(said: Said, began: float, sounds: list[Sound], clears: list[float]) -> Heard:
    """`began` is the time of the call's first sample."""
    ends = [began + word.end / RATE for word in said.words]
    first, last = began + said.words[0].start / RATE, ends[-1]
    edges = [*(ends[index - 1] for index in sorted(said.turn.pauses)), last]
    # The rest of an earlier answer, taken up again, is no answer to this turn.
    answers = (it for it in sounds if it.answer and it.start >= said.answered_at and it.end > last)
    return Heard(
        said.turn.kind,
        next((max(0, it.start - last) * 1000 for it in answers), None),
        [any(start <= it.start < end for it in sounds) for start, end in pairwise(edges)],
        any(it.start < first < it.end for it in sounds),
        next(((at - first) * 1000 for at in clears if first <= at < last), None),
    )
