"""The application of a simulated call, and the mishaps that befall it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from math import inf
from typing import get_args

from orchestrator.runtime.session import Session
from orchestrator.testing.clock import VirtualLoop
from orchestrator.testing.simulation.caller import Caller
from orchestrator.testing.simulation.judge import is_whole
from orchestrator.testing.simulation.kinds import Kind
from orchestrator.testing.simulation.network import MAX_LATENCY_S
from orchestrator.testing.simulation.truth import SENTENCE_WORDS, TICK_S, WORD_MS, Prompt
from turn_events.base import Purpose

# Far above the sum of the deadlines that one call's turns can meet.
FINISH_S = 400
# Long enough for whatever a provider still had to send.
LINGER_S = 10
FEW_TURNS = 10

Act = Callable[[], Awaitable[None]]


class Driver:
    def __init__(self, kind: Kind, session: Session) -> None:
        self._kind, self._session = kind, session
        self._truth, self._random = kind.truth, kind.random
        self._caller = Caller(kind, session)

    def _acts(self) -> list[Act]:
        """Mishaps excuse much, so in half of all calls the caller does nearly everything."""
        caller = self._caller
        mishaps: dict[Act, float] = {
            self._cue: 5,
            self._stop: 4,
            self._say: 0.5,
            self._resume: 0.6,
            self._mute: 0.8,
            self._control: 0.9,
            self._disconnect: 0.7,
            self._stall: 0.7,
            caller.ask: 2.5,
            caller.murmur: 1,
            caller.cough: 0.5,
            self._book: 1.3,
        }
        habits: dict[Act, float] = {
            caller.answer_early: 3,
            caller.acknowledge: 1,
            caller.murmur_along: 1.5,
            caller.correct: 1.5,
            caller.dictate: 1,
            caller.repeat_the_bot: 1,
            caller.speak_during_a_tool: 2.5,
            caller.sit_in_noise: 1.2,
            caller.knock: 0.7,
            caller.echo: 0.8,
            caller.go_unheard: 0.8,
            self._book_in_haste: 2,
        }
        share, fewest, most = self._random.choice(((5, 1, 2), (0.1, 2, 6)))
        count = self._random.randint(fewest, most)
        acts = mishaps | {act: weight * share for act, weight in habits.items()}
        return self._random.choices([*acts], [*acts.values()], k=count)

    async def run(self, *, to_the_end: bool) -> None:
        """Raises `TimeoutError` if the session never comes to rest."""
        resumes = len(self._truth.logs) > 1
        first = self._book if resumes else self._cue
        if self._truth.policy.max_turns < FEW_TURNS and not resumes:
            first = self._crowd
        async with asyncio.timeout(FINISH_S):
            try:
                for act in (first, *self._acts()):
                    if self._truth.chance(0.3):
                        self._kind.change_verdict()
                    await act()
                    await self._truth.wait(3.5)
                    if self._truth.hung_up < inf:
                        break
                await (self._finish() if to_the_end else self._break_off())
            finally:
                self._caller.leave()

    async def _finish(self) -> None:
        truth = self._truth
        await self._caller.until_quiet()
        if truth.hung_up == inf and truth.chance(0.15):
            truth.hung_up = truth.now()
            await self._session.hang_up()
            if truth.now() >= (deadline := truth.hung_up + truth.policy.hang_up_ms / 1000):
                truth.stops.append(deadline)
        await self._session.idle()
        truth.rested = truth.now()
        if truth.policy.idle_ms and truth.hung_up == inf and truth.chance(0.2):
            await self._caller.noise(truth.policy.idle_ms / 1000 + 12)
        for _ in range(2 if truth.policy.idle_ms else 1):
            await asyncio.sleep(LINGER_S)
            await self._session.idle()

    async def _break_off(self) -> None:
        """Leave in the middle of things, most often with an action open."""
        if self._truth.chance(0.7):
            await self._book(answers=self._truth.chance(0.6))
        await self._caller.until_quiet()
        await self._truth.wait(2.5)
        self._truth.stops.append(self._truth.now())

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
        await self._truth.wait(6)
        await self._stop()

    async def _say(self) -> None:
        if self._kind.bot.tts:
            self._session.say(self._truth.fixed_speech().text)

    async def _resume(self) -> None:
        """Cut fixed speech short, and have the rest of it said."""
        if not self._kind.bot.tts:
            return
        truth, speech = self._truth, self._truth.fixed_speech()
        speech.words = self._random.randint(4, 8)
        handle = self._session.say(speech.text)
        for _ in range(40):
            if not truth.speaker.heard_s(speech.mark):
                await asyncio.sleep(0.2)
        await asyncio.sleep(self._random.uniform(0, speech.ms / 1000))
        truth.stops.append(truth.now())
        self._session.interrupt()
        await self._truth.wait(1)
        sentences = (
            int(truth.speaker.heard_s(speech.mark) * 1000 / WORD_MS + 1e-6) // SENTENCE_WORDS
        )
        if speech.forms == {"voice"} and not (speech.tts_failed or is_whole(truth, speech)):
            speech.rest = self._truth.fixed_speech()
            speech.rest.words = speech.words - sentences * SENTENCE_WORDS
            self._session.resume(handle)

    async def _mute(self) -> None:
        """Mute, perhaps in mid-speech. What is said from then on must go nowhere."""
        truth = self._truth
        if truth.chance(0.3):
            await self._caller.ask()
            await self._truth.wait(0.8)
        await self._caller.until_most_is_said()  # An ASR's words must fit in what it has heard.
        await asyncio.sleep(MAX_LATENCY_S)  # Speech is muted unless it is known to have begun.
        self._set_muted(True)
        await self._caller.until_quiet()
        if truth.chance(0.5):
            await self._cue()
        if truth.chance(0.7):
            ends = [prompt.end for prompt in truth.prompts if prompt.spoken]
            await asyncio.sleep(max(ends, default=-inf) + truth.floor_held_s - truth.now())
            await self._caller.ask()
            await self._caller.until_quiet()
        await self._truth.wait(5)
        self._set_muted(False)

    def _set_muted(self, muted: bool) -> None:
        self._caller.muted = muted
        self._truth.muted.set(self._truth.now(), muted)
        self._session.mute(muted)

    async def _control(self) -> None:
        self._truth.controls.append(self._truth.now())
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
                truth.reports += [(speech.prompt.turn, truth.reported, speech.mark)] * bool(
                    speech.prompt.turn
                )

    async def _stop(self) -> None:
        self._truth.stops.append(self._truth.now())
        self._random.choice((self._session.flush_scene, self._session.interrupt))()
        if self._truth.chance(0.7):
            await asyncio.sleep(TICK_S)
            await self._cue()

    async def _book(self, *, answers: bool = True) -> None:
        """Ask for an action, and answer its read-back: after it, over it, or with a button."""
        await self._caller.ask_to_book()
        await self._truth.wait(4)
        if self._truth.chance(0.6):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._session.idle(), 12)
            await self._truth.wait(1)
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
        await self._caller.answer_the_read_back()

    async def _book_in_haste(self) -> None:
        await self._caller.ask_to_book()
        await self._caller.answer_over_the_read_back()

    async def _disconnect(self) -> None:
        self._kind.disconnect()

    async def _stall(self) -> None:
        loop = asyncio.get_running_loop()
        assert isinstance(loop, VirtualLoop)
        began = loop.time()
        loop.stall(self._random.uniform(0.02, 2.5))
        self._truth.stalls.append((began, loop.time()))
        self._truth.limits.stalled_until = loop.time()
