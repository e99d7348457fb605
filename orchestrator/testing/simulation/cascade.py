"""The simulated cascade: its LLMs, their gate, and its ASR."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from functools import partial
from math import inf
from random import Random
from typing import get_args

from orchestrator.core.policy import Policy
from orchestrator.errors import ServiceError
from orchestrator.ledger.history import Message
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.ports import Llm, LlmOutput, Request, Tagged
from orchestrator.runtime.probes import SESSION
from orchestrator.runtime.session import Session
from orchestrator.testing.simulation.asr import Transcriber, by_level
from orchestrator.testing.simulation.kinds import TOOLS, Kind
from orchestrator.testing.simulation.model import WORD, Voice, pause
from orchestrator.testing.simulation.policies import random_policy
from orchestrator.testing.simulation.truth import TICK_S, Asked, Form, Prompt, Speech, Truth
from orchestrator.testing.voice import RATE
from orchestrator.text.messages import GO_ON
from turn_events.base import Admission
from turn_events.inputs import Admitted, ToolCall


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
        truth.llms, truth.has_tts = len(llms), True
        truth.verdicts.set(-inf, tuple("VOICE_READY" for _ in llms))
        self._gates: list[_Gate] = []
        if truth.chance(0.35):
            self._gates = [_Gate(llm, self._note_verdicts) for llm in llms]
            llms = [*self._gates]
            for _ in llms:
                self.change_verdict()
        if truth.policy.speculate is not None and truth.chance(0.6):
            for llm in llms:  # These are probed when sick. The others get a turn as a trial.
                llm.acts_alone = False  # type: ignore[attr-defined]
        self._asr = Transcriber(truth)
        if not self._asr.detects:  # Nothing could tell these from speech, or from silence.
            self.meanings = self.meanings - {"knock", "missed"}
        self._turns: dict[str, tuple[float, list[Speech]]] = {}
        """By what a request ends with: when its turn may first have opened, and its speeches."""
        self.bot = Bot(
            asr=self._asr.stream,
            vad=self._asr.has_vad and by_level,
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
        if self._asr.stream:
            self._asr.stream.reset()

    async def _llm(self, service: int, request: Request) -> AsyncIterator[LlmOutput]:
        truth = self.truth
        if request.session == SESSION:  # A probe, which is no part of the call.
            await pause(truth, self.random.uniform(0.05, 1.2))
            if truth.chance(0.3):
                raise ServiceError("connection", "the simulated LLM is still down")
            yield "Ready."
            return
        speech = self._read(service, request)
        late = truth.chance(0.06)
        first_s = self.random.uniform(*(3, 9) if late else (0.05, 1.2))
        fails_at = self.random.randrange(speech.words) if truth.chance(0.06) else -1
        short_of_time = truth.now() > speech.turn[0].made + 2  # A retry keeps the first deadline.
        before = speech.turn[-2:][0]
        speech.broken = (
            late or fails_at >= 0 or (short_of_time and (before.broken or before.continued))
        )
        if speech.prompt and fails_at == 0 and not late and truth.policy.retries:
            speech.prompt.owed_tries = 2
        await pause(truth, first_s)
        if truth.chance(0.05):
            yield Tagged("R0w0 is for another call.", "another-request")
        use = self._model.tool_for(speech)
        # A reply that is made ahead is given up when it calls a tool.
        speech.broken = speech.broken or bool(use and truth.policy.speculate)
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
        if messages and messages[-1].text == GO_ON:  # It is shown what it was in the middle of.
            self._was_continued(messages[-2].text)
            messages = messages[:-2]
        said = " ".join(it.text for it in messages if it.role == "assistant")
        # A tool round sees its own turn's speech ahead, so that is judged when the call ends.
        turns = (it.turn for it in truth.tool_calls.values())
        ahead = {it.mark for turn in turns for it in turn if self._leads_to_a_call(it)}
        said = WORD.sub(lambda word: "" if int(word[1]) in ahead else word[0], said)
        truth.histories.append((now, said))
        truth.conversations.append((now, " ".join(it.text for it in messages)))
        last = messages[-1] if messages else Message("user")
        asked = last.text if last.is_prompt else ""
        speech, prompt = self._model.answer(asked), self._model.prompt(asked)
        self._model.has_read([it.text for it in messages if it.is_prompt])
        self._model.is_given([it.text for it in messages if it.role != "assistant"])
        ends = (min(it.ended, it.at + truth.policy.tool_ms / 1000) for it in truth.tool_runs)
        is_round = any(abs(now - end) < TICK_S for end in ends)  # It may have newer words.
        if speech.prompt and not is_round:
            truth.asked.append(
                Asked(speech.prompt, now, service, truth.verdicts.during(now, now)[-1])
            )
        if prompt:
            prompt.tries += 1
        calls = (it.call for it in reversed(messages) if it.call and is_round)
        call = last.call or next(calls, "")
        since, turn = self._turns.setdefault(call or asked, (prompt.start if prompt else 0, []))
        self._turns[f"call-{speech.mark}"] = since, turn
        if last.call:
            speech.round = next((it.round + 1 for it in turn if f"call-{it.mark}" == last.call), 0)
        if (earlier := truth.speeches.get(speech.mark - 1)) and earlier.since == now:
            earlier.broken = earlier.broken or not earlier.fixed  # Words came as it was asked for.
        turn.append(speech)
        speech.turn, speech.forms, speech.synthesized = turn, self._forms(since), True
        return speech

    def _was_continued(self, said: str) -> None:
        """What an LLM had said when it broke off is a reply like any other, to be heard whole."""
        for mark, words in Counter(int(mark) for mark, _ in WORD.findall(said)).items():
            speech = self.truth.speeches[mark]
            planned = len(speech.text)
            speech.words, speech.asks, speech.broken = words, False, False
            speech.unsaid += planned - len(speech.text)
            speech.continued = True

    def _leads_to_a_call(self, speech: Speech) -> bool:
        return speech.continued or speech.mark in self.truth.tool_calls

    def _forms(self, since: float) -> frozenset[Form]:
        truth = self.truth
        by_route = truth.forms(since)
        if by_route == {"text"} or truth.policy.waiting_mode:
            return by_route
        verdicts = truth.verdicts.during(since, truth.now())
        by_gate: set[Form] = {"voice" if "VOICE_READY" in it else "text" for it in verdicts}
        return frozenset(by_gate | (by_route - {"voice"}))

    async def speak(self, session: Session, utterance: Prompt) -> None:
        await self._asr.hear(session, utterance)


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
