"""The application and the user of a simulated call, and the mishaps that befall it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from orchestrator.runtime.session import Session
from orchestrator.testing.clock import VirtualLoop
from orchestrator.testing.simulation.kinds import Kind
from orchestrator.testing.simulation.truth import FLOOR_HELD_S, Prompt

# Far above the sum of the deadlines that one call's turns can meet.
FINISH_S = 300
# Long enough for whatever a provider still had to send.
LINGER_S = 10
TICK_S = 0.001
BREATH_S = 0.25


class Driver:
    def __init__(self, kind: Kind, session: Session) -> None:
        self._kind, self._session = kind, session
        self._truth, self._random = kind.truth, kind.random
        self._speaking: asyncio.Task[None] | None = None

    async def run(self) -> None:
        """Raises `TimeoutError` if the session never comes to rest."""
        acts: dict[Callable[[], Awaitable[None]], float] = {
            self._cue: 5,
            self._stop: 4,
            self._ask: 3,
            self._murmur: 1.5,
            self._book: 1,
            self._say: 0.5,
            self._disconnect: 0.7,
            self._stall: 0.7,
        }
        chosen = self._random.choices([*acts], [*acts.values()], k=self._random.randint(2, 6))
        async with asyncio.timeout(FINISH_S):
            try:
                for act in (self._cue, *chosen):
                    await act()
                    await self._wait(3.5)
                await self._finish()
            finally:
                if self._speaking is not None:
                    self._speaking.cancel()

    async def _finish(self) -> None:
        await self._until_quiet()
        if self._truth.chance(0.15):
            self._truth.hung_up = self._truth.now()
            await self._session.hang_up()
        await self._session.idle()
        await asyncio.sleep(LINGER_S)
        await self._session.idle()

    async def _wait(self, longest_s: float) -> None:
        await asyncio.sleep(TICK_S + longest_s * self._random.random() ** 2)

    async def _until_quiet(self) -> None:
        if self._speaking is not None:
            await self._speaking

    async def _cue(self) -> None:
        now = self._truth.now()
        prompt = Prompt(f"Cue {len(self._truth.prompts)}.", now, known=now, end=now)
        self._truth.prompts.append(prompt)
        self._session.cue(prompt.text)

    async def _say(self) -> None:
        if self._kind.bot.tts:
            self._session.say(self._truth.speech(self._truth.now(), self._truth.now()).text)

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
        joins_words = bool(ends) and self._truth.now() < ends[-1] + FLOOR_HELD_S
        await self._utter(text, words=False, may_interrupt=joins_words and bool(text))

    async def _book(self) -> None:
        """Ask for an action, and answer its read-back: after it, over it, or with a button."""
        await self._utter(f"Book{len(self._truth.prompts)} now{len(self._truth.prompts)}.")
        await self._until_quiet()
        await self._wait(4)
        if self._truth.chance(0.6):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._session.idle(), 12)
            await self._wait(1)
        proposed = [action for action in self._session.actions if action.state == "proposed"]
        if proposed and self._truth.chance(0.2):
            number = proposed[0].report()["arguments"]["number"]
            self._truth.confirmations.append((number, self._truth.now()))
            self._session.confirm(proposed[0].id)
            return
        answer = self._random.choice(("Yes.", "Yes.", "Yes.", "No.", "Yes, but another table."))
        await self._utter(answer, words=False, may_interrupt=True)

    async def _utter(self, text: str, *, words: bool = True, may_interrupt: bool = False) -> None:
        await self._until_quiet()
        utterance = Prompt(text, self._truth.now(), spoken=True, end=self._truth.now())
        utterance.needs_answer = words
        utterance.interrupts = words and self._kind.bot.policy.barge_in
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
