"""What really happened in a simulated call. No decision of the core is read to learn it.

The notices that the application is given are kept as its output is: to be judged.
Times are the virtual loop's, in seconds.
"""

import asyncio
import re
from collections.abc import Callable, Sequence
from math import inf
from random import Random
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from orchestrator.core.policy import Policy
from orchestrator.runtime.speakers import ClockSpeaker
from orchestrator.testing.memory_log import MemoryCall
from orchestrator.testing.simulation.limits import Limits
from orchestrator.testing.voice import RATE, voices_in
from orchestrator.text.language import language_of
from turn_events.base import Admission, Event, Input
from turn_events.decisions import Decision, Notify
from turn_events.inputs import (
    AudioChunk,
    Connected,
    Disconnected,
    Say,
    UserControl,
    UserText,
)

TICK_S = 0.001
WORD_MS = 200
# Where a TTS may cut its audio, in the middle of a sample.
SPLIT_BYTES = 1001
SENTENCE_WORDS = 3
QUESTION = "Book table {number}?"
YESES = ("Yeah.", "Yes.", "Okay.", "Sure.", "Yep.", "Alright.", "Yup.", "OK.", "Of course.")
ENGLISH = language_of("en")
SHORT_QUESTIONS = (ENGLISH.messages["go_ahead"], ENGLISH.messages["yes_or_no"])
FILLER = "Oh oh"
FIRST_NOTICE = 9000
"""The marks of the bot's fixed messages begin here."""
PROBE_MARK = 8999
"""That of the speech which a probe asks for. It must never be played."""

T = TypeVar("T")
Form = Literal["voice", "text"]
# An `answer` is one short word that the bot must take up, and a `reply` is longer and to a
# read-back. `missed` is clear speech for which the ASR returns nothing.
Meaning = Literal["words", "answer", "reply", "murmur", "missed", "echo", "knock", "noise"]
Want = Literal["", "question", "statement", "look", "book"]


class Timeline(Generic[T]):
    """A value that changes during the call."""

    def __init__(self, first: T) -> None:
        self._changes = [(-inf, first)]

    def set(self, at: float, value: T) -> None:
        self._changes.append((at, value))

    def during(self, since: float, until: float) -> list[T]:
        """Every value that it had. At the very moment of a change it has both."""
        before = [value for at, value in self._changes if at < since]
        return before[-1:] + [value for at, value in self._changes if since <= at <= until]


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
    read: bool = False
    """It was in a conversation that the model was given."""
    muted: bool = False
    lost: bool = False
    """The ASR failed in the middle of it."""
    refused: bool = False
    """It was given when `max_turns` were open."""
    tries: int = 0
    owed_tries: int = 0
    """How many requests a cascade made for it, and how many its failures called for."""
    turn: int = 0
    meaning: Meaning = "words"
    wants: Want = ""
    """What the model is sure to answer it with."""
    sound_s: float = 0
    over: "Speech | None" = None
    """What the bot was saying, where that matters."""
    typed: bool = False
    stalled: bool = False
    """The microphone stopped in the middle of it."""
    finals: int = 0
    """How often its last final was reported."""
    finished: float | None = None
    """How finished the session found that final, which sets the wait after it."""
    estimate: float | None = None
    """What a detector made of its end."""
    given: float = inf
    """When a model that was to speak first had all of its words."""

    def is_in(self, words: list[str]) -> bool:
        return bool(self.text) and all(word in words for word in self.text.split())

    @property
    def is_meant(self) -> bool:
        """It has words for the bot."""
        return self.meaning in ("words", "answer", "reply")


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
    fails: bool = False
    """Its realtime model ends it with an error, which the caller is told of."""
    continued: bool = False
    """Its LLM broke off after `words`, and another request went on from there."""
    unsaid: int = 0
    """The characters that it was to have after those. Some had come, and count as the turn's."""
    tts_failed: bool = False
    said_again: int = 0
    """Words of a sentence whose voice broke off with no timings to show where."""
    voiceless: bool = False
    """Its TTS failed, and no later request has finished the sentence."""
    reads_back: int = 0
    """The table that it asks about, or -1 for a short question that names none."""
    began: float = inf
    arrived: float = 0
    """When its first audio, and its latest, reached the session."""
    made: float = 0
    written: float = inf
    """When it was thought of, and when all of its text had been given."""
    forms: frozenset[Form] = frozenset({"voice"})
    """Both, if the call changed between voice and text while its turn waited."""
    synthesized: bool = False
    """A TTS speaks it, so its words are known before its audio."""
    turn: "list[Speech]" = []
    """All that was made for its turn, over tries and tool rounds."""
    round: int = 0
    rest: "Speech | None" = None
    """What `Session.resume` is to say of it, in the same words but under another mark."""
    asks: bool = False
    """Its last sentence is a question."""
    fixed: bool = False
    """The application wrote it."""
    aside: bool = False
    """A tool says it."""
    decided: float = 0
    """When the model had all that it knew in saying it."""

    @property
    def ms(self) -> int:
        return (self.words + self.said_again) * WORD_MS

    @property
    def text(self) -> str:
        ends = ((n + 1) % SENTENCE_WORDS == 0 or n == self.words - 1 for n in range(self.words))
        text = " ".join(f"R{self.mark}w{n}{'.' * end}" for n, end in enumerate(ends))
        return text[:-1] + "?" if self.asks and text else text


class Sound(Struct, eq=False):
    """A stretch of one voice at the speaker. A mark of 0 is noise."""

    mark: int
    start: float
    end: float


class ToolRun(Struct):
    name: str
    number: int
    at: float
    failed: bool = False
    ended: float = inf
    result: str = ""
    """Empty unless it returned."""
    given: float = inf
    """When a model that was to speak first had the result."""


class Message(Struct):
    """A fixed message that the TTS was asked for."""

    notice: str
    at: float
    resumes: bool = False
    """The one before it broke off, and this is the second try at it."""
    broke_off: bool = False


class Asked(Struct):
    """A cascade's first request for a prompt, and the gate's verdicts on its LLMs just then."""

    prompt: Prompt
    at: float
    service: int
    verdicts: tuple[Admission, ...]


class Truth:
    """It is also the call's log, which shows it when each input arrived."""

    keeps_audio = False

    def __init__(self, random: Random, policy: Policy) -> None:
        self.random, self.policy = random, policy
        self.floor_held_s = (
            max(policy.final_wait_ms, policy.no_words_ms) + policy.endpoint_ms
        ) / 1000
        """How long the user's sound can hold the floor after its last word."""
        self.now = asyncio.get_running_loop().time
        self.logs: list[MemoryCall] = []
        """One for each session: a call may be resumed by a second."""
        self._claims: set[str] = set()
        self.speaker = TimedSpeaker()
        self.prompts: list[Prompt] = []
        self.speeches: dict[int, Speech] = {}
        self.stops: list[float] = []
        self.stalls: list[tuple[float, float]] = []
        self.outages: list[float] = []
        self.up = asyncio.Event()
        self.connected_at = -inf
        self.hung_up = self.lost = inf
        self.histories: list[tuple[float, str]] = []
        self.tool_calls: dict[int, Speech] = {}
        self.tool_runs: list[ToolRun] = []
        self.confirmations: list[tuple[int, float]] = []
        self.declines: list[tuple[int, float]] = []
        self.notices: list[tuple[float, Notify]] = []
        self.owed_notices: list[tuple[float, str]] = []
        """When the application had to be given a notice, and for what."""
        self.muted, self.in_text = Timeline(False), Timeline(False)
        self.verdicts: Timeline[tuple[Admission, ...]] = Timeline(("VOICE_READY",))
        """As the session was last told them."""
        self.llms = 1
        self.asked: list[Asked] = []
        self.controls: list[float] = []
        self.deletions: list[float] = []
        self.releases: list[float] = []
        """When one of the user's controls dropped what they were saying."""
        self.conversations: list[tuple[float, str]] = []
        """All the words that a model was given, or that the history held, at a time."""
        self.last_histories: list[tuple[float, float, str]] = []
        """When each session began and ended, and the bot's words in its history."""
        self.handovers: list[tuple[float, list[str], list[str]]] = []
        """When a session was resumed, the messages that it had to keep, and those that it kept."""
        self.reports: list[tuple[int, int, int]] = []
        """The turn that was being heard at a report, the one that the log names, and the mark."""
        self.reported = 0
        self.messages: dict[int, Message] = {}
        self.failed_messages: list[tuple[float, float]] = []
        """When the TTS was at work on one that it failed to say."""
        self.requests: list[tuple[float, list[str]]] = []
        """When a model was to speak, and the words that it had of the caller and the tools."""
        self.has_tts = self.hears = False
        """The model `hears` the caller's audio itself."""
        self.ends: list[float] = []
        """When each session ended."""
        self.dead_lines: list[tuple[float, float]] = []
        """From when its provider was lost for good or it began to hang up, to then."""
        self.say: Callable[[str], object]
        """That of the session."""
        self.asr_failures: list[float] = []
        self.mic_stalls: list[tuple[float, float]] = []
        """When the microphone stopped in mid-speech, and when the ASR was asked for its final."""
        self.rested = inf
        """When the call came to rest, after which the user stayed silent on the line."""
        self.timed_words = self.chance(0.4)
        self.starts_replies = False
        """The provider takes the user's turns itself, and its output has no ids."""
        self.limits = Limits(policy)

    def record(self, session: str, on_failure: Callable[[str], None]) -> MemoryCall:
        self.logs.append(_Tap(self._arrived, self._claims))
        return self.logs[-1]

    async def erase(self, sessions: Sequence[str]) -> bool:
        chosen = (it for it in self.logs if it.events and it.start.session in sessions)
        return all([await it.erase() for it in chosen])

    def watch(self, events: Sequence[Event]) -> None:
        """The application's subscriber."""
        for event in events:
            if type(event) is Notify:
                self.notices.append((self.now(), event))
                if event.notice == "goodbye":
                    self.hung_up = min(self.hung_up, self.now())
                if event.route == "text":
                    self.in_text.set(self.now(), True)

    def note_outage(self) -> None:
        if self.up.is_set():
            self.outages.append(self.now())
        self.up.clear()

    def forms(self, since: float) -> frozenset[Form]:
        """How a turn that opened at some time from `since` on may be delivered, by the routes."""
        return frozenset("text" if it else "voice" for it in self.in_text.during(since, self.now()))

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    async def wait(self, longest_s: float) -> None:
        await asyncio.sleep(TICK_S + longest_s * self.random.random() ** 2)

    def speech(self, since: float, owed: float, prompt: Prompt | None = None) -> Speech:
        mark = len(self.speeches) + 1
        speech = self.speeches[mark] = Speech(mark, self.random.randint(1, 7), since, owed, prompt)
        speech.made = speech.decided = self.now()
        speech.turn = [speech]
        return speech

    def fixed_speech(self) -> Speech:
        speech = self.speech(self.now(), self.now())
        speech.forms, speech.synthesized, speech.fixed = self.forms(self.now()), True, True
        return speech

    def fill_in_echo(self, utterance: Prompt) -> None:
        """An echo begins with what was just played, and has what was on its way down the line."""
        if (speech := utterance.over) is None or utterance.meaning != "echo":
            return
        began = utterance.start - self.random.uniform(0.05, 0.25)
        first = round(self.speaker.heard_s(speech.mark, until=began) * 1000 / WORD_MS)
        words = speech.text.lower().replace(".", "").split()
        if speech.synthesized and (speech.voiceless or (speech.broken and speech.written == inf)):
            del words[round(self.speaker.heard_s(speech.mark) * 1000 / WORD_MS) :]  # Never made.
        words = words[max(0, first - speech.said_again) :][: self.random.randint(3, 4)]
        if len(words) > 3 and self.chance(0.4):
            words[2] = "mumble"
        # Fewer words cannot be told from the caller's own, so the ASR is taken to miss them.
        utterance.text = " ".join(words) if len(words) > 2 else ""

    def read_back(self, text: str) -> Speech | None:
        """It may be withdrawn for many reasons, so only its being heard whole is judged."""
        asked = re.search(QUESTION.format(number=r"(\d+)"), text)
        if not (asked or text in SHORT_QUESTIONS):
            return None
        speech = self.speech(self.now(), self.now())
        speech.reads_back, speech.broken = int(asked[1]) if asked else -1, True
        return speech

    def _arrived(self, event: Input, samples: bytes) -> None:
        now = self.now()
        whole = samples[:2] if len(samples) == SPLIT_BYTES else samples[-2:]
        if type(event) is AudioChunk and (speech := self.speeches.get(mark_of(whole))):
            if speech.began == inf and self.starts_replies:
                self.limits.reply_begins(speech.mark, speech.decided, now)
            speech.began, speech.arrived = min(speech.began, now), now
        elif type(event) is Connected:
            self.connected_at = now
            self.up.set()
        elif type(event) is Disconnected:
            self.note_outage()
            self.lost = self.lost if event.retrying else now
        elif type(event) is UserControl and event.control == "report":
            self.reported = event.turn
        elif type(event) is Say and event.action and "text" in self.forms(now):
            if shown := self.read_back(event.chunks[0]):
                shown.forms, shown.written = self.forms(now), now
        elif type(event) is UserText and event.text:
            said = (it for it in reversed(self.prompts) if it.spoken and event.text in it.text)
            if (utterance := next(said, None)) and not utterance.muted:
                utterance.end = max(utterance.end, now)
                utterance.finished = event.finished if event.final else utterance.finished
                if not FILLER.startswith(event.text.strip()):
                    utterance.known = min(utterance.known, now)
        if self.starts_replies:
            self.limits.arrived(event, now)


class _Tap(MemoryCall):
    def __init__(self, arrived: Callable[[Input, bytes], None], claims: set[str]) -> None:
        super().__init__(claims=claims)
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
        self.longest_queue_s = 0.0
        self.fed = asyncio.Event()
        self._time = asyncio.get_running_loop().time

    def play(self, pcm: bytes) -> None:
        super().play(pcm)
        start = max(self._time(), self.sounds[-1].end if self.sounds else 0)
        mark = 0 if len(pcm) & 1 else mark_of(pcm)
        self.sounds.append(Sound(mark, start, start + len(pcm) / 2 / RATE))
        self.longest_queue_s = max(self.longest_queue_s, self.sounds[-1].end - self._time())
        self.fed.set()

    def heard_s(self, mark: int, after: float = 0, until: float = inf) -> float:
        sounds = (sound for sound in self.sounds if sound.mark == mark)
        return sum(max(0, min(sound.end, until) - max(sound.start, after)) for sound in sounds)

    def first_heard(self, mark: int) -> float:
        return next((sound.start for sound in self.sounds if sound.mark == mark), inf)

    def last_heard(self, mark: int) -> float:
        return max((sound.end for sound in self.sounds if sound.mark == mark), default=-inf)

    def clear(self) -> None:
        super().clear()
        now = self._time()
        while self.sounds and self.sounds[-1].start >= now:
            self.sounds.pop()
        if self.sounds:
            self.sounds[-1].end = min(self.sounds[-1].end, now)
