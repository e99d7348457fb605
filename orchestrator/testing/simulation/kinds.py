"""The three kinds of simulated bot: their services, their faults, and how a user speaks to each."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import suppress

from msgspec.structs import replace

from orchestrator.core.policy import Policy
from orchestrator.errors import ServiceError
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.ports import LlmOutput, Request, Tagged
from orchestrator.runtime.session import Session
from orchestrator.testing import gemini, openai_realtime
from orchestrator.testing.gemini.replies import Completion
from orchestrator.testing.simulation.model import WORD, Model, Voice, pause
from orchestrator.testing.simulation.network import Faults, Network
from orchestrator.testing.simulation.tools import book, look
from orchestrator.testing.simulation.truth import FLOOR_HELD_S, WORD_MS, Prompt, Speech, Truth
from orchestrator.testing.voice import voice
from turn_events.inputs import SpeechEnded, SpeechStarted, ToolCall, UserText

FRAME_MS = 250
RECONNECTED_S = 20
TOOLS = (look, book)


class Kind(ABC):
    bot: Bot

    def __init__(self, truth: Truth) -> None:
        self.truth = truth
        self.random = truth.random
        self._model = Model(truth)

    @abstractmethod
    async def speak(self, session: Session, utterance: Prompt) -> None: ...

    def disconnect(self) -> None:  # noqa: B027
        """Lose the connection, if there is one."""


class _Realtime(Kind):
    server: gemini.SimulatedGemini | openai_realtime.SimulatedRealtime

    def _connect(self, faults: Faults, policy: Policy) -> None:
        self.network = Network(self.server.provider(), faults, self.truth)
        tts = Voice(self.truth) if self.truth.chance(0.4) else None
        self.bot = Bot(realtime=self.network, tts=tts, tools=TOOLS, policy=policy, mic_rate=24_000)

    async def speak(self, session: Session, utterance: Prompt) -> None:
        self.server.heard = utterance.text
        loud = voice(1, FRAME_MS)
        session.hear(loud)
        for frame in [loud] * self.random.randint(0, 3) + [bytes(len(loud))] * 2:
            await asyncio.sleep(FRAME_MS / 1000)
            session.hear(frame)
        with suppress(TimeoutError):  # The server takes the words of held audio from `heard` too.
            await asyncio.wait_for(self.network.up.wait(), RECONNECTED_S)

    def disconnect(self) -> None:
        self.server.refuse(self.random.choice((0, 0, 2)))
        self.server.drop()


class GeminiCall(_Realtime):
    _COMPLETIONS: tuple[Completion, ...] = ("late", "prompt", "early", "doubled", "missing")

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
        self._connect(Faults(repeated=('"toolCall"',), lagging=("inputTranscription",)), Policy())

    def _reply(self, asked: str) -> gemini.Reply:
        speech = self._model.answer(asked)
        spoken = speech.prompt is not None and speech.prompt.spoken
        self.truth.limits.follows_ignored, self._ignored = spoken and self._ignored, False
        if use := self._model.tool_for(speech):
            return gemini.Reply(
                first_audio_ms=self.random.randint(300, 1800),
                tool=use,
                then=lambda it: self._say(speech, self._model.words_after(speech, speech.mark, it)),
            )
        if self.truth.chance(0.05):
            speech.words, self._ignored = 0, True
            return gemini.Reply(ignore=True)
        return self._say(speech, speech.text)

    def _say(self, speech: Speech, text: str) -> gemini.Reply:
        random = self.random
        if self.truth.chance(0.05):
            speech.words = 0
        complete = random.choices(self._COMPLETIONS, (4, 3, 4, 2, 1))[0]
        reply = gemini.Reply(
            text,
            speech.ms,
            random.randint(300, 1800),
            WORD_MS,
            speed=random.choice((2, 4, 20) if complete == "early" else (0.5, 1.5, 4, 20)),
            complete=complete,
            early_ms=random.randint(700, 1300),
            doubled_ms=random.randint(0, 100),
            mark=speech.mark,
        )
        pushed = self._tests_limits and not self.truth.limits.passed and self.truth.chance(0.5)
        return self._past_a_limit(reply) if pushed else reply

    def _past_a_limit(self, reply: gemini.Reply) -> gemini.Reply:
        """Make a fault pass a threshold of the policy."""
        policy, random = self.bot.policy, self.random
        limit = self.truth.limits.passed = random.choice(("reply_ms", "quiet_ms", "guard_ms"))
        if limit == "reply_ms":
            return replace(reply, first_audio_ms=policy.reply_ms + random.randint(1500, 3000))
        if limit == "guard_ms":
            return replace(reply, complete="early", speed=WORD_MS / (2 * policy.guard_ms))
        self.network.hold = policy.quiet_ms / 1000 + random.uniform(0.1, 2)
        return reply


class OpenAICall(_Realtime):
    def __init__(self, truth: Truth) -> None:
        super().__init__(truth)
        self.server = openai_realtime.SimulatedRealtime(self._reply)
        faults = Faults(
            repeated=("function_call_arguments.done", "response.done", "response.created"),
            lost=("response.cancel",),
            lagging=("input_audio_transcription",),
        )
        self._connect(faults, Policy(barge_in=truth.chance(0.9)))

    def _prompts(self) -> list[str]:
        assert isinstance(self.server, openai_realtime.SimulatedRealtime)
        return [item.text for item in self.server.conversation.items if item.role == "user"]

    def _reply(self, asked: str) -> openai_realtime.Reply:
        speech = self._model.answer(asked)
        self._model.has_read(self._prompts())
        if use := self._model.tool_for(speech):
            speech.words = 0
            return openai_realtime.Reply(
                "",
                first_audio_ms=self.random.randint(100, 1500),
                tools=[use],
                then=lambda result: self._after_tool(speech, result),
            )
        return self._say(speech, speech.text)

    def _after_tool(self, speech: Speech, result: str) -> openai_realtime.Reply:
        """A result may go in after a newer prompt, and then it is that which is answered."""
        asked = self._prompts()[-1]
        if self._model.is_new(asked):
            return self._reply(asked)
        self._model.has_read(self._prompts())
        now = self.truth.now()
        follow_up = self.truth.speech(now, now)
        return self._say(follow_up, self._model.words_after(follow_up, speech.mark, result))

    def _say(self, speech: Speech, text: str) -> openai_realtime.Reply:
        random = self.random
        fails, late = self.truth.chance(0.04), self.truth.chance(0.05)
        speech.broken = fails or late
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


class CascadeCall(Kind):
    def __init__(self, truth: Truth) -> None:
        super().__init__(truth)
        self.bot = Bot(
            llm=self._llm,
            tts=Voice(truth),
            fallback_llm=self._llm if truth.chance(0.3) else None,
            fallback_tts=Voice(truth) if truth.chance(0.3) else None,
            tools=TOOLS,
            policy=Policy(
                barge_in=truth.chance(0.9),
                speculate=truth.chance(0.25),
                read_ahead_ms=self.random.choice((400, 5000)),
            ),
        )

    async def _llm(self, request: Request) -> AsyncIterator[LlmOutput]:
        truth, last = self.truth, request.messages[-1] if request.messages else None
        said = " ".join(it.text for it in request.messages if it.role == "assistant")
        # A tool round sees its own turn's speech ahead, so that is judged when the call ends.
        said = WORD.sub(lambda word: "" if int(word[1]) in truth.tool_calls else word[0], said)
        truth.histories.append((truth.now(), said))
        speech = self._model.answer(last.text if last and last.role == "user" else "")
        self._model.has_read([it.text for it in request.messages if it.role == "user"])
        late = truth.chance(0.06)
        first_s = self.random.uniform(*(3, 9) if late else (0.05, 1.2))
        fails_at = self.random.randrange(speech.words) if truth.chance(0.06) else -1
        speech.broken = late or fails_at >= 0
        await pause(truth, first_s)
        if truth.chance(0.05):
            yield Tagged("R0w0 is for another call.", "another-request")
        use = self._model.tool_for(speech)
        # A reply that is made ahead is given up when it calls a tool.
        speech.broken = speech.broken or (use is not None and self.bot.policy.speculate)
        if use and truth.chance(0.7):
            speech.words = 0
        for index, word in enumerate(speech.text.split()):
            if index == fails_at:
                raise ServiceError("connection", "the simulated LLM failed")
            yield " " * bool(index) + word
            await pause(truth, self.random.uniform(0, 0.15))
        if use is not None:
            for _ in range(1 + truth.chance(0.15)):
                yield ToolCall(f"call-{speech.mark}", use[0], f'{{"number": {speech.mark}}}')

    async def speak(self, session: Session, utterance: Prompt) -> None:
        """As an ASR would report it: finals may be split, late, repeated or lost."""
        truth, text = self.truth, utterance.text
        if text and truth.chance(0.15):
            session.user_said(text)
            return
        session.append(SpeechStarted())
        await asyncio.sleep(self.random.uniform(0.1, 0.5))
        head, _, tail = text.partition(" ")
        partial = bool(text) and truth.chance(0.5)
        split = bool(tail) and not partial and truth.chance(0.3)
        if partial or split:
            session.append(UserText(head if split else text, final=split))
        await asyncio.sleep(self.random.uniform(0.1, 0.5))
        session.append(SpeechEnded())
        await asyncio.sleep(1.5 * self.random.random() ** 3)
        if partial and truth.chance(0.1):
            await asyncio.sleep(FLOOR_HELD_S)  # The next utterance's partial would replace it.
            return
        for _ in range(bool(text) + (utterance.interrupts and not split and truth.chance(0.1))):
            session.append(UserText(tail if split else text, end_of_turn=truth.chance(0.6)))


KINDS: dict[str, type[Kind]] = {"gemini": GeminiCall, "openai": OpenAICall, "cascade": CascadeCall}
