"""What every kind of simulated bot does, and the two realtime kinds with their faults."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cache
from math import ceil
from random import Random
from typing import get_args

from msgspec.structs import replace

from orchestrator.core.policy import Policy
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.session import Session
from orchestrator.testing import gemini, openai_realtime
from orchestrator.testing.gemini.replies import Completion
from orchestrator.testing.simulation.model import Model, Voice
from orchestrator.testing.simulation.network import Faults, Network
from orchestrator.testing.simulation.policies import random_policy
from orchestrator.testing.simulation.tools import book, look
from orchestrator.testing.simulation.truth import WORD_MS, Meaning, Prompt, Speech, Truth
from orchestrator.testing.voice import BYTES_PER_MS

FRAME_MS = 250
RECONNECTED_S = 20
TOOLS = (look, book)


@cache
def frame(ms: int, loud: bool) -> bytes:
    """The caller's is a hiss. In the bot's own kind of voice it would pass for an echo."""
    return Random(ms).randbytes(ms * BYTES_PER_MS) if loud else bytes(ms * BYTES_PER_MS)


class Kind(ABC):
    bot: Bot
    meanings: frozenset[Meaning] = frozenset(get_args(Meaning))
    """Those of the caller's sounds that a bot of this kind could deal with."""

    def __init__(self, truth: Truth) -> None:
        self.truth = truth
        self.random = truth.random
        self._model = Model(truth)

    @staticmethod
    @abstractmethod
    def policy(random: Random) -> Policy: ...

    @abstractmethod
    async def speak(self, session: Session, utterance: Prompt) -> None: ...

    def disconnect(self) -> None:  # noqa: B027
        """Lose the connection, if there is one."""

    def change_verdict(self) -> None:  # noqa: B027
        """Have the gate think again of an LLM, if there is one."""

    def restart(self) -> None:  # noqa: B027
        """Get ready for a new session."""


class _Realtime(Kind):
    server: gemini.SimulatedGemini | openai_realtime.SimulatedRealtime

    def _connect(self, faults: Faults) -> None:
        self.network = Network(self.server.provider(), faults, self.truth)
        tts = Voice(self.truth) if self.truth.chance(0.4) else None
        policy, self.truth.has_tts, self.truth.hears = self.truth.policy, tts is not None, True
        self.bot = Bot(realtime=self.network, tts=tts, tools=TOOLS, policy=policy, mic_rate=24_000)

    async def speak(self, session: Session, utterance: Prompt) -> None:
        self.server.heard, utterance.finals = utterance.text, 1
        # Gemini's detector is the only one that could tell noise from speech.
        self.network.filters = utterance.meaning == "noise" and self.truth.starts_replies
        frames = ceil(utterance.sound_s * 1000 / FRAME_MS)
        session.hear(frame(round(min(FRAME_MS, utterance.sound_s * 1000)), True))
        for index in range(1, frames + 2):
            await asyncio.sleep(FRAME_MS / 1000)
            if index == frames:
                self.truth.fill_in_echo(utterance)
                self.server.heard = utterance.text
            session.hear(frame(FRAME_MS, index < frames))
        with suppress(TimeoutError):  # The server takes the words of held audio from `heard` too.
            await asyncio.wait_for(self.truth.up.wait(), RECONNECTED_S)

    def disconnect(self) -> None:
        self.server.refuse(self.random.choice((0, 0, 2)))
        if self.truth.chance(0.8):  # Otherwise only a flush's second connection is refused.
            self.server.drop()

    def restart(self) -> None:
        self.server.refuse(0)  # A first connection that fails is not tried again.


class GeminiCall(_Realtime):
    # The server answers whatever it takes for speech, and no client can stop it.
    meanings = Kind.meanings - {"missed", "echo", "knock"}
    _COMPLETIONS: tuple[Completion, ...] = ("late", "prompt", "early", "doubled", "missing")

    @staticmethod
    def policy(random: Random) -> Policy:
        return random_policy(random)

    def __init__(self, truth: Truth) -> None:
        super().__init__(truth)
        truth.starts_replies = True
        self._ignored = False
        self._tests_limits = truth.chance(0.1)
        self.server = gemini.SimulatedGemini(
            self._reply,
            self.random.choice(("cut", "queue")),
            lifetime_ms=self.random.randint(11_000, 20_000) if truth.chance(0.15) else None,
            go_away_ms=self.random.randint(0, 8000),
        )
        self._connect(Faults(repeated=('"toolCall"',), lagging=("inputTranscription",)))

    def _reply(self, asked: str) -> gemini.Reply:
        self._model.is_given([asked])
        if recital := self._model.recite(asked):
            return self._say(*recital)
        speech = self._model.answer(asked)
        spoken = speech.prompt is not None and speech.prompt.spoken
        self.truth.limits.follows_ignored, self._ignored = spoken and self._ignored, False
        if use := self._model.tool_for(speech):
            number = use[1]["number"]
            return gemini.Reply(
                first_audio_ms=self._first_ms(speech),
                tool=use,
                then=lambda result: self._after_tool(speech, number, result),
            )
        if self.truth.chance(0.05):
            speech.words, self._ignored = 0, True
            return gemini.Reply(ignore=True)
        return self._say(speech, speech.text)

    def _after_tool(self, speech: Speech, number: int, result: str) -> gemini.Reply:
        self._model.is_given([result])
        speech.decided = self.truth.now()
        return self._say(speech, self._model.words_after(speech, number, result))

    def _first_ms(self, speech: Speech) -> int:
        """How long the model takes to its first output."""
        policy, limits = self.bot.policy, self.truth.limits
        limits.reply_made(speech.mark, self.truth.now())
        spans = (20, 300), (300, 1800), (1800, 8000)
        ms = self.random.randint(*self.random.choices(spans, (2, 7, 1))[0])
        latency_ms = self.network.latency * 1000
        if ms <= policy.guard_ms + latency_ms:
            limits.note_haste(speech.mark)
        elif ms + latency_ms >= policy.reply_ms:
            limits.note("reply_ms", speech.mark)
        # It may miss its deadline.
        speech.broken |= ms + latency_ms >= min(policy.chat_ms, policy.search_ms, policy.action_ms)
        return ms

    def _say(self, speech: Speech, text: str) -> gemini.Reply:
        random = self.random
        if self.truth.chance(0.05):
            speech.words = 0
        complete = random.choices(self._COMPLETIONS, (4, 3, 4, 2, 1))[0]
        reply = gemini.Reply(
            text,
            speech.ms,
            self._first_ms(speech),
            WORD_MS,
            speed=random.choice((2, 4, 20) if complete == "early" else (0.5, 1.5, 4, 20)),
            complete=complete,
            early_ms=random.randint(700, 1300),
            doubled_ms=random.randint(0, 100),
            mark=speech.mark,
        )
        pushed = self._tests_limits and self.truth.chance(0.3)
        return self._past_a_limit(reply) if pushed else reply

    def _past_a_limit(self, reply: gemini.Reply) -> gemini.Reply:
        """Make a fault pass a threshold of the policy."""
        policy, random = self.bot.policy, self.random
        if random.choice(("quiet_ms", "guard_ms")) == "guard_ms":
            self.truth.limits.note("guard_ms", reply.mark or 0)
            return replace(reply, complete="early", speed=WORD_MS / (2 * policy.guard_ms))
        self.network.hold = policy.quiet_ms / 1000 + random.uniform(0.1, 2)
        return reply


class OpenAICall(_Realtime):
    # Its transcripts come word by word, and the first words that it invents do fit in a knock.
    meanings = Kind.meanings - {"knock"}

    @staticmethod
    def policy(random: Random) -> Policy:
        # A reply may have to wait for one whose cancel was lost, so no deadline is short.
        waits = {
            name: random.choice((8000, 20_000)) for name in ("chat_ms", "search_ms", "action_ms")
        }
        return random_policy(random, barge_in=random.random() < 0.9, **waits)

    def __init__(self, truth: Truth) -> None:
        super().__init__(truth)
        self.server = openai_realtime.SimulatedRealtime(self._reply)
        faults = Faults(
            repeated=("function_call_arguments.done", "response.done", "response.created"),
            lost=("response.cancel",),
            lagging=("input_audio_transcription",),
        )
        self._connect(faults)

    def _prompts(self) -> list[str]:
        assert isinstance(self.server, openai_realtime.SimulatedRealtime)
        items = self.server.conversation.items
        return [item.text for item in items if item.role in ("user", "system")]

    def _read(self) -> None:
        assert isinstance(self.server, openai_realtime.SimulatedRealtime)
        items = self.server.conversation.items
        self._model.is_given([item.text for item in items if item.role != "assistant"])
        self._model.has_read(self._prompts())
        self.truth.conversations.append((self.truth.now(), " ".join(self._prompts())))

    def _reply(self, asked: str) -> openai_realtime.Reply:
        if recital := self._model.recite(asked):
            self._read()
            return self._say(*recital)
        speech = self._model.answer(asked)
        self._read()
        if use := self._model.tool_for(speech):
            speech.words = 0
            return openai_realtime.Reply(
                "",
                first_audio_ms=self.random.randint(100, 1500),
                tools=[use],
                then=lambda result: self._after_tool(use[1]["number"], result),
            )
        return self._say(speech, speech.text)

    def _after_tool(self, number: int, result: str) -> openai_realtime.Reply:
        """A result may go in after a newer prompt, and then it is that which is answered."""
        asked = "".join(self._prompts()[-1:])
        if self._model.is_new(asked):
            return self._reply(asked)
        self._read()
        now = self.truth.now()
        follow_up = self.truth.speech(now, now)
        return self._say(follow_up, self._model.words_after(follow_up, number, result))

    def _say(self, speech: Speech, text: str) -> openai_realtime.Reply:
        random = self.random
        fails, late = self.truth.chance(0.04), self.truth.chance(0.05)
        speech.broken, speech.fails = speech.broken or fails or late, fails
        return openai_realtime.Reply(
            text,
            speech.ms,
            random.randint(3000, 5000) if late else random.randint(100, 1500),
            WORD_MS,
            speed=20 if late else random.choice((0.5, 1.5, 4, 20)),
            status="failed" if fails else "completed",
            after_cancel=random.choice((0, 2, 100)),
            mark=speech.mark,
        )
