"""The application and the user of a simulated call, and the mishaps that befall it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from math import inf
from typing import get_args

from orchestrator.runtime.session import Session
from orchestrator.testing.clock import VirtualLoop
from orchestrator.testing.simulation.judge import is_whole
from orchestrator.testing.simulation.kinds import Kind
from orchestrator.testing.simulation.network import MAX_LATENCY_S
from orchestrator.testing.simulation.truth import SENTENCE_WORDS, WORD_MS, Prompt, Speech
from turn_events.base import Purpose

# Far above the sum of the deadlines that one call's turns can meet.
FINISH_S = 400
# Long enough for whatever a provider still had to send.
LINGER_S = 10
TICK_S = 0.001
BREATH_S = 0.25
FEW_TURNS = 10


class Driver:
    def __init__(self, kind: Kind, session: Session) -> None:
        self._kind, self._session = kind, session
        self._truth, self._random = kind.truth, kind.random
        self._speaking: asyncio.Task[None] | None = None
        self._muted = False

    async def run(self, *, to_the_end: bool) -> None:
        """Raises `TimeoutError` if the session never comes to rest."""
        acts: dict[Callable[[], Awaitable[None]], float] = {
            self._cue: 5,
            self._stop: 4,
            self._ask: 3,
            self._murmur: 1.5,
            self._book: 1.3,
            self._say: 0.5,
            self._resume: 0.6,
            self._mute: 0.8,
            self._control: 0.9,
            self._disconnect: 0.7,
            self._stall: 0.7,
        }
        chosen = self._random.choices([*acts], [*acts.values()], k=self._random.randint(2, 7))
        resumes = len(self._truth.logs) > 1
        first = self._book if resumes else self._cue
        if self._truth.policy.max_turns < FEW_TURNS and not resumes:
            first = self._crowd
        async with asyncio.timeout(FINISH_S):
            try:
                for act in (first, *chosen):
                    if self._truth.chance(0.3):
                        self._kind.change_verdict()
                    await act()
                    await self._wait(3.5)
                await (self._finish() if to_the_end else self._break_off())
            finally:
                if self._speaking is not None:
                    self._speaking.cancel()

    async def _finish(self) -> None:
        truth = self._truth
        await self._until_quiet()
        if truth.chance(0.15):
            truth.hung_up = truth.now()
            await self._session.hang_up()
            if truth.now() >= (deadline := truth.hung_up + truth.policy.hang_up_ms / 1000):
                truth.stops.append(deadline)
        await self._session.idle()
        truth.rested = truth.now()
        for _ in range(2 if truth.policy.idle_ms else 1):
            await asyncio.sleep(LINGER_S)
            await self._session.idle()

    async def _break_off(self) -> None:
        """Leave in the middle of things, most often with an action open."""
        if self._truth.chance(0.7):
            await self._book(answers=self._truth.chance(0.6))
        await self._until_quiet()
        await self._wait(2.5)
        self._truth.stops.append(self._truth.now())

    async def _wait(self, longest_s: float) -> None:
        await asyncio.sleep(TICK_S + longest_s * self._random.random() ** 2)

    async def _until_quiet(self) -> None:
        if self._speaking is not None:
            await self._speaking

    async def _cue(self) -> None:
        now = self._truth.now()
        prompt = Prompt(f"Cue {len(self._truth.prompts)}.", now, known=now, end=now)
        self._truth.prompts.append(prompt)
        purpose = self._random.choices(get_args(Purpose), (8, 1, 1))[0]
        if record := self._session.cue(prompt.text, purpose).record:
            prompt.turn = record.id

    async def _crowd(self) -> None:
        """Begin the call with more cues than may be open at once."""
        for count in range(self._truth.policy.max_turns + 2):
            await self._cue()
            self._truth.prompts[-1].refused = count >= self._truth.policy.max_turns
        if self._truth.chance(0.2):
            await self._session.idle()
        await self._wait(6)
        await self._stop()

    def _fixed_speech(self) -> Speech:
        speech = self._truth.speech(self._truth.now(), self._truth.now())
        speech.forms, speech.synthesized = self._truth.forms(self._truth.now()), True
        return speech

    async def _say(self) -> None:
        if self._kind.bot.tts:
            self._session.say(self._fixed_speech().text)

    async def _resume(self) -> None:
        """Cut fixed speech short, and have the rest of it said."""
        if not self._kind.bot.tts:
            return
        truth, speech = self._truth, self._fixed_speech()
        speech.words = self._random.randint(4, 8)
        handle = self._session.say(speech.text)
        for _ in range(40):
            if not truth.speaker.heard_s(speech.mark):
                await asyncio.sleep(0.2)
        await asyncio.sleep(self._random.uniform(0, speech.ms / 1000))
        truth.stops.append(truth.now())
        self._session.interrupt()
        await self._wait(1)
        sentences = (
            int(truth.speaker.heard_s(speech.mark) * 1000 / WORD_MS + 1e-6) // SENTENCE_WORDS
        )
        if speech.forms == {"voice"} and not (speech.tts_failed or is_whole(truth, speech)):
            speech.rest = self._fixed_speech()
            speech.rest.words = speech.words - sentences * SENTENCE_WORDS
            self._session.resume(handle)

    async def _mute(self) -> None:
        """Mute, perhaps in mid-speech. What is said from then on must go nowhere."""
        truth = self._truth
        if truth.chance(0.3):
            await self._ask()
            await self._wait(0.8)
        await asyncio.sleep(MAX_LATENCY_S)  # Speech is muted unless it is known to have begun.
        if self._speaking and not self._speaking.done() and self._kind.holds_audio():
            truth.limits.note("muted_offline")
        self._set_muted(True)
        await self._until_quiet()
        if truth.chance(0.5):
            await self._cue()
        if truth.chance(0.7):
            ends = [prompt.end for prompt in truth.prompts if prompt.spoken]
            await asyncio.sleep(max(ends, default=-inf) + truth.floor_held_s - truth.now())
            await self._ask()
            await self._until_quiet()
        await self._wait(5)
        self._set_muted(False)

    def _set_muted(self, muted: bool) -> None:
        self._muted = muted
        self._truth.muted.set(self._truth.now(), muted)
        self._session.mute(muted)

    async def _control(self) -> None:
        self._random.choice((self._delete_history, self._ask_for_person, self._report))()

    def _delete_history(self) -> None:
        self._truth.stops.append(self._truth.now())
        self._truth.deletions.append(self._truth.now())
        self._truth.releases.append(self._truth.now())
        self._session.delete_history()

    def _ask_for_person(self) -> None:
        self._truth.stops.append(self._truth.now())
        self._truth.releases.append(self._truth.now())
        self._truth.owed_notices.append((self._truth.now(), "person"))
        self._session.ask_for_person()

    def _report(self) -> None:
        truth = self._truth
        self._session.report()
        for sound in truth.speaker.sounds:
            speech = truth.speeches.get(sound.mark)
            if sound.start < truth.now() < sound.end and speech and speech.prompt:
                truth.reports += [(speech.prompt.turn, truth.reported)] * bool(speech.prompt.turn)

    async def _stop(self) -> None:
        self._truth.stops.append(self._truth.now())
        self._random.choice((self._session.flush_scene, self._session.interrupt))()
        if self._truth.chance(0.7):
            await asyncio.sleep(TICK_S)
            await self._cue()

    async def _ask(self) -> None:
        await self._utter(f"Question{len(self._truth.prompts)} number{len(self._truth.prompts)}?")

    async def _murmur(self) -> None:
        text = "uh-huh" if self._truth.starts_replies or self._truth.chance(0.6) else ""
        await self._until_quiet()
        ends = [prompt.end for prompt in self._truth.prompts if prompt.spoken and prompt.text]
        joins_words = bool(ends) and self._truth.now() < ends[-1] + self._truth.floor_held_s
        await self._utter(text, words=False, may_interrupt=joins_words and bool(text))

    async def _book(self, *, answers: bool = True) -> None:
        """Ask for an action, and answer its read-back: after it, over it, or with a button."""
        await self._utter(f"Book{len(self._truth.prompts)} now{len(self._truth.prompts)}.")
        await self._until_quiet()
        await self._wait(4)
        if self._truth.chance(0.6):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._session.idle(), 12)
            await self._wait(1)
        if not answers:
            return
        proposed = [action for action in self._session.actions if action.state == "proposed"]
        if proposed and self._truth.chance(0.3):
            pressed = proposed[0].report()["arguments"]["number"], self._truth.now()
            if self._truth.chance(0.6):
                self._truth.confirmations.append(pressed)
                self._session.confirm(proposed[0].id)
                return
            self._truth.declines.append(pressed)  # A yes after this must count for nothing.
            self._session.decline(proposed[0].id)
        answer = self._random.choice(("Yes.", "Yes.", "Yes.", "No.", "Yes, but another table."))
        await self._utter(answer, words=False, may_interrupt=True)

    async def _utter(self, text: str, *, words: bool = True, may_interrupt: bool = False) -> None:
        await self._until_quiet()
        utterance = Prompt(text, self._truth.now(), spoken=True, end=self._truth.now())
        utterance.muted = self._muted
        utterance.needs_answer = words and not self._muted
        utterance.interrupts = utterance.needs_answer and self._kind.bot.policy.barge_in
        if not self._muted:
            utterance.may_interrupt = words or may_interrupt or self._truth.starts_replies
        self._truth.prompts.append(utterance)
        self._speaking = asyncio.create_task(self._speak(utterance))

    async def _speak(self, utterance: Prompt) -> None:
        await self._kind.speak(self._session, utterance)
        utterance.end = max(utterance.end, self._truth.now())
        await asyncio.sleep(BREATH_S)

    async def _disconnect(self) -> None:
        self._kind.disconnect()

    async def _stall(self) -> None:
        loop = asyncio.get_running_loop()
        assert isinstance(loop, VirtualLoop)
        began = loop.time()
        loop.stall(self._random.uniform(0.02, 2.5))
        self._truth.stalls.append((began, loop.time()))
        self._truth.limits.stalled_until = loop.time()
