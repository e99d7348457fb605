"""The simulated cascade: its LLMs, their gate, and its ASR."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from math import inf
from random import Random
from typing import get_args

from orchestrator.core.policy import Policy
from orchestrator.errors import ServiceError
from orchestrator.ledger.history import Message
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.ports import Llm, LlmOutput, Microphone, Request, Tagged
from orchestrator.runtime.session import Session
from orchestrator.testing.simulation.kinds import FRAME_MS, TOOLS, Kind
from orchestrator.testing.simulation.model import WORD, Voice, pause
from orchestrator.testing.simulation.policies import random_policy
from orchestrator.testing.simulation.truth import Asked, Form, Prompt, Speech, Truth
from orchestrator.testing.voice import BYTES_PER_MS, RATE, voice
from turn_events.base import Admission
from turn_events.inputs import Admitted, SpeechEnded, SpeechStarted, ToolCall, UserText

Heard = SpeechStarted | SpeechEnded | UserText

# The session gives an ASR up at this many failures with no words between them.
LAST_FAILURE = 4
# Longer than the session waits before it restarts an ASR, or asks a stalled one for its final.
PATIENCE_S = 12


class CascadeCall(Kind):
    @staticmethod
    def policy(random: Random) -> Policy:
        return random_policy(
            random,
            barge_in=random.random() < 0.9,
            speculate=random.random() < 0.25,
            read_ahead_ms=random.choice((400, 5000)),
            waiting_mode=random.random() < 0.4,
        )

    def __init__(self, truth: Truth) -> None:
        super().__init__(truth)
        llms: list[Llm] = [partial(self._llm, n) for n in range(1 + truth.chance(0.3))]
        truth.llms = len(llms)
        truth.verdicts.set(-inf, tuple("VOICE_READY" for _ in llms))
        self._gates: list[_Gate] = []
        if truth.chance(0.35):
            self._gates = [_Gate(llm, self._note_verdicts) for llm in llms]
            llms = [*self._gates]
            for _ in llms:
                self.change_verdict()
        self._asr = _Asr(truth) if truth.chance(0.5) else None
        self._turns: dict[str, tuple[float, list[Speech]]] = {}
        """By what a request ends with: when its turn may first have opened, and its speeches."""
        self.bot = Bot(
            asr=self._asr,
            llm=llms[0],
            tts=Voice(truth),
            fallback_llm=llms[1] if len(llms) > 1 else None,
            fallback_tts=Voice(truth) if truth.chance(0.3) else None,
            tools=TOOLS,
            policy=truth.policy,
            mic_rate=RATE,
        )

    def change_verdict(self) -> None:
        if self._gates:
            self.random.choice(self._gates).verdict = self.random.choice(get_args(Admission))

    def _note_verdicts(self) -> None:
        self.truth.verdicts.set(self.truth.now(), tuple(gate.verdict for gate in self._gates))

    def restart(self) -> None:
        if self._asr:
            self._asr.reset()

    async def _llm(self, service: int, request: Request) -> AsyncIterator[LlmOutput]:
        truth = self.truth
        speech = self._read(service, request)
        late = truth.chance(0.06)
        first_s = self.random.uniform(*(3, 9) if late else (0.05, 1.2))
        fails_at = self.random.randrange(speech.words) if truth.chance(0.06) else -1
        speech.broken = late or fails_at >= 0
        if speech.prompt and fails_at == 0 and not late and truth.policy.retries:
            speech.prompt.owed_tries = 2
        await pause(truth, first_s)
        if truth.chance(0.05):
            yield Tagged("R0w0 is for another call.", "another-request")
        use = self._model.tool_for(speech)
        # A reply that is made ahead is given up when it calls a tool.
        speech.broken = speech.broken or (use is not None and truth.policy.speculate)
        if use and truth.chance(0.7):
            speech.words = 0
        for index, word in enumerate(speech.text.split()):
            if index == fails_at:
                raise ServiceError("connection", "the simulated LLM failed")
            yield " " * bool(index) + word
            await pause(truth, self.random.uniform(0, 0.15))
        if speech.prompt:
            speech.prompt.owed_tries = 0
        speech.written = truth.now()
        if use is not None:
            for _ in range(1 + truth.chance(0.15)):
                yield ToolCall(f"call-{speech.mark}", use[0], f'{{"number": {use[1]["number"]}}}')

    def _read(self, service: int, request: Request) -> Speech:
        """Note what a request shows, and decide what to say to it."""
        truth, now, messages = self.truth, self.truth.now(), request.messages
        said = " ".join(it.text for it in messages if it.role == "assistant")
        # A tool round sees its own turn's speech ahead, so that is judged when the call ends.
        said = WORD.sub(lambda word: "" if int(word[1]) in truth.tool_calls else word[0], said)
        truth.histories.append((now, said))
        truth.conversations.append((now, " ".join(it.text for it in messages)))
        last = messages[-1] if messages else Message("user")
        asked = last.text if last.role == "user" else ""
        speech, prompt = self._model.answer(asked), self._model.prompt(asked)
        self._model.has_read([it.text for it in messages if it.role == "user"])
        if speech.prompt:
            truth.asked.append(
                Asked(speech.prompt, now, service, truth.verdicts.during(now, now)[-1])
            )
        if prompt:
            prompt.tries += 1
        since, turn = self._turns.setdefault(
            last.call or asked, (prompt.start if prompt else 0, [])
        )
        self._turns[f"call-{speech.mark}"] = since, turn
        if last.call:
            speech.round = next((it.round + 1 for it in turn if f"call-{it.mark}" == last.call), 0)
        turn.append(speech)
        speech.turn, speech.forms, speech.synthesized = turn, self._forms(since), True
        return speech

    def _forms(self, since: float) -> frozenset[Form]:
        truth = self.truth
        by_route = truth.forms(since)
        if by_route == {"text"} or truth.policy.waiting_mode:
            return by_route
        verdicts = truth.verdicts.during(since, truth.now())
        by_gate: set[Form] = {"voice" if "VOICE_READY" in it else "text" for it in verdicts}
        return frozenset(by_gate | (by_route - {"voice"}))

    async def speak(self, session: Session, utterance: Prompt) -> None:
        """As an ASR would report it: finals may be split, late, repeated or lost."""
        truth, text, asr = self.truth, utterance.text, self._asr
        if (asr and asr.failures == LAST_FAILURE) or (text and truth.chance(0.15)):
            if text and not utterance.muted:
                session.user_said(text)
            return
        report: Callable[[Heard], None] = asr.report if asr else session.append
        began_ms = asr.heard_ms if asr else None
        report(SpeechStarted())
        await self._sound(session)
        head, _, tail = text.partition(" ")
        has_partial = bool(text) and truth.chance(0.5)
        split = bool(tail) and not has_partial and truth.chance(0.3)
        if has_partial or split:
            report(UserText(head if split else text, final=split, audio_ms=began_ms))
        await self._sound(session)
        if asr and not utterance.muted and truth.chance(0.1):
            utterance.lost, utterance.needs_answer = True, has_partial and utterance.interrupts
            await asr.fail()
            await asyncio.sleep(truth.floor_held_s)
            return
        if asr and not utterance.muted and truth.chance(0.1):
            await asr.wait_to_be_asked()
        else:
            report(SpeechEnded(asr.heard_ms if asr else None))
        await asyncio.sleep(1.5 * self.random.random() ** 3)
        if has_partial and truth.chance(0.1):
            await asyncio.sleep(
                truth.floor_held_s
            )  # The next utterance's partial would replace it.
            return
        for _ in range(bool(text) + (utterance.interrupts and not split and truth.chance(0.1))):
            ends = truth.chance(0.6)
            report(UserText(tail if split else text, end_of_turn=ends, audio_ms=began_ms))

    async def _sound(self, session: Session) -> None:
        if not self._asr:
            await asyncio.sleep(self.random.uniform(0.1, 0.5))
            return
        for _ in range(self.random.randint(1, 2)):
            await asyncio.sleep(FRAME_MS / 1000)
            session.hear(voice(1, FRAME_MS))


class _Gate:
    """A `Gated` LLM."""

    def __init__(self, llm: Llm, on_asked: Callable[[], None]) -> None:
        self.verdict: Admission = "VOICE_READY"
        self._llm, self._on_asked = llm, on_asked

    def __call__(self, request: Request) -> AsyncIterator[LlmOutput]:
        return self._llm(request)

    def admitted(self) -> Admitted:
        self._on_asked()
        return Admitted(self.verdict)


class _Asr:
    """It reports what it is told to, with the times of the audio that its stream has had."""

    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        self._running, self._asked = asyncio.Event(), asyncio.Event()
        self.reset()

    def reset(self) -> None:
        self.failures = self.heard_ms = 0
        self._reports: asyncio.Queue[Heard | ServiceError] = asyncio.Queue()

    async def __call__(self, microphone: Microphone) -> AsyncIterator[Heard]:
        self.heard_ms = 0
        microphone.pipe(self._hear)
        self._running.set()
        while not isinstance(report := await self._reports.get(), ServiceError):
            yield report
        self._truth.asr_failures.append(self._truth.now())
        if self.failures in (1, LAST_FAILURE):
            self._truth.owed_notices.append((self._truth.now(), "connection"))
        raise report

    def _hear(self, pcm: bytes) -> None:
        self.heard_ms += len(pcm) // BYTES_PER_MS
        if not pcm:
            self._asked.set()

    def report(self, heard: Heard) -> None:
        if isinstance(heard, UserText):
            self.failures = 0
        elif isinstance(heard, SpeechStarted):
            self._asked.clear()
        self._reports.put_nowait(heard)

    async def fail(self) -> None:
        """Fail once, or several times in a row, and return once restarted or given up."""
        for _ in range(self._truth.random.choice((1, 1, 2, LAST_FAILURE))):
            self.failures += 1
            self._running.clear()
            self._reports.put_nowait(ServiceError("connection", "the simulated ASR failed"))
            if self.failures == LAST_FAILURE:
                return
            await asyncio.wait_for(self._running.wait(), PATIENCE_S)

    async def wait_to_be_asked(self) -> None:
        """The microphone has stalled, so the ASR cannot hear the speech end."""
        stalled, asked = self._truth.now(), inf
        with suppress(TimeoutError):
            await asyncio.wait_for(self._asked.wait(), PATIENCE_S)
            asked = self._truth.now()
        self._truth.mic_stalls.append((stalled, asked))
