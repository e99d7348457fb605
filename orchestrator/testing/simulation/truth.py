"""What really happened in a simulated call. No decision of the core is read to learn it.

Times are the virtual loop's, in seconds.
"""

import asyncio
from collections.abc import Callable, Sequence
from math import inf
from random import Random

from msgspec import Struct

from orchestrator.runtime.speakers import ClockSpeaker
from orchestrator.testing.memory_log import MemoryCall
from orchestrator.testing.simulation.limits import Limits
from orchestrator.testing.voice import RATE, voices_in
from turn_events.base import Input
from turn_events.decisions import Decision
from turn_events.inputs import AudioChunk, Disconnected, UserText

WORD_MS = 200
# How long the user's sound can hold the floor after its last word, by the default policy.
FLOOR_HELD_S = 2.5


class Prompt(Struct, eq=False):
    """A cue or an utterance. `known` is when the session had been given its first words."""

    text: str
    start: float
    spoken: bool = False
    known: float = inf
    end: float = inf
    asked: int = 0
    interrupts: bool = False
    """Its words must stop the bot."""
    may_interrupt: bool = False
    needs_answer: bool = True


class Speech(Struct, eq=False):
    """Something that the bot is to say. Every sample and every word of it carries `mark`.

    A stop after `since` may cut it, and one after `owed` must.
    """

    mark: int
    words: int
    since: float
    owed: float
    prompt: Prompt | None = None
    broken: bool = False
    """Its service fails part of the way through."""
    reads_back: int = 0
    began: float = inf
    arrived: float = 0
    """When its first audio, and its latest, reached the session."""

    @property
    def ms(self) -> int:
        return self.words * WORD_MS

    @property
    def text(self) -> str:
        ends = (n % 3 == 2 or n == self.words - 1 for n in range(self.words))
        return " ".join(f"R{self.mark}w{n}{'.' * end}" for n, end in enumerate(ends))


class Sound(Struct):
    """A stretch of one voice at the speaker. A mark of 0 is noise."""

    mark: int
    start: float
    end: float


class ToolRun(Struct):
    name: str
    number: int
    at: float


class Truth:
    """It is also the call's log, which shows it when each input arrived."""

    keeps_audio = False

    def __init__(self, random: Random) -> None:
        self.random = random
        self.now = asyncio.get_running_loop().time
        self.stored = _Tap(self._arrived)
        self.speaker = TimedSpeaker()
        self.prompts: list[Prompt] = []
        self.speeches: dict[int, Speech] = {}
        self.stops: list[float] = []
        self.stalls: list[tuple[float, float]] = []
        self.outages: list[float] = []
        self.hung_up = self.lost = inf
        self.histories: list[tuple[float, str]] = []
        self.tool_calls: dict[int, Speech] = {}
        self.tool_runs: list[ToolRun] = []
        self.confirmations: list[tuple[int, float]] = []
        self.starts_replies = False
        """The provider takes the user's turns itself, and its output has no ids."""
        self.limits = Limits()

    def record(self, session: str, on_failure: Callable[[str], None]) -> MemoryCall:
        return self.stored

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def speech(self, since: float, owed: float, prompt: Prompt | None = None) -> Speech:
        mark = len(self.speeches) + 1
        speech = self.speeches[mark] = Speech(mark, self.random.randint(1, 7), since, owed, prompt)
        return speech

    def _arrived(self, event: Input, samples: bytes) -> None:
        now = self.now()
        if type(event) is AudioChunk and (speech := self.speeches.get(mark_of(samples[:2]))):
            if speech.began == inf and self.starts_replies:
                self.limits.reply_begins(now)
            speech.began, speech.arrived = min(speech.began, now), now
        elif type(event) is Disconnected and not event.retrying:
            self.lost = now
        elif type(event) is UserText and event.text:
            said = (it for it in reversed(self.prompts) if it.spoken and event.text in it.text)
            if utterance := next(said, None):
                utterance.known, utterance.end = min(utterance.known, now), max(utterance.end, now)
        if self.starts_replies:
            self.limits.arrived(event, now)


class _Tap(MemoryCall):
    def __init__(self, arrived: Callable[[Input, bytes], None]) -> None:
        super().__init__()
        self._arrived = arrived

    def append(self, event: Input, decisions: Sequence[Decision], samples: bytes = b"") -> None:
        super().append(event, decisions, samples)
        self._arrived(event, samples)


def mark_of(pcm: bytes) -> int:
    """The one voice that a frame begins and ends in, or 0."""
    voices = voices_in(pcm[:2] + pcm[-2:]) if len(pcm) > 1 else []
    return voices[0][0] if len(voices) == 1 else 0


class TimedSpeaker(ClockSpeaker):
    """Notes whose samples it played, and when."""

    def __init__(self) -> None:
        super().__init__(RATE)
        self.sounds: list[Sound] = []
        self._time = asyncio.get_running_loop().time

    def play(self, pcm: bytes) -> None:
        super().play(pcm)
        start = max(self._time(), self.sounds[-1].end if self.sounds else 0)
        mark = 0 if len(pcm) & 1 else mark_of(pcm)
        self.sounds.append(Sound(mark, start, start + len(pcm) / 2 / RATE))

    def clear(self) -> None:
        super().clear()
        now = self._time()
        while self.sounds and self.sounds[-1].start >= now:
            self.sounds.pop()
        if self.sounds:
            self.sounds[-1].end = min(self.sounds[-1].end, now)
