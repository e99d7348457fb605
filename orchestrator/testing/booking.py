"""A small booking bot that needs no key, and varied callers for it. `demo` uses it."""

import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from itertools import cycle
from random import Random

import anyio
import msgspec

from orchestrator.ledger.history import Message
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.groups import first_of
from orchestrator.runtime.ports import LlmOutput, Request
from orchestrator.runtime.session import Session
from orchestrator.runtime.tools import tool
from orchestrator.testing.voice import voice
from turn_events.inputs import SpeechEnded, SpeechStarted, ToolCall, UserText
from turn_events.log.store import Log

RATE = 8000
WORD_MS = 300
FRAME_MS = 20
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
TIMES = ("six", "seven", "eight", "nine")

_ASIDES = {
    "Do you have parking?": "We have a car park behind the building, and it is free for guests.",
    "When do you close?": "The kitchen closes at ten. The bar stays open until midnight.",
    "Can I bring a dog?": "Dogs are welcome on the terrace, though not inside the dining room.",
}


@dataclass(eq=False)
class BookingLlm:
    """It follows rules, where a model would follow a prompt. `wording` replaces its phrases."""

    acts_alone = False
    first_ms: int = 350
    wording: dict[str, str] = field(default_factory=dict)

    async def __call__(self, request: Request) -> AsyncIterator[LlmOutput]:
        await anyio.sleep(self.first_ms / 1000)
        answer = self.answer(list(request.messages))
        if isinstance(answer, ToolCall):
            answer.call = f"call-{request.id.rpartition('-')[2]}"
            yield answer
            return
        for old, new in self.wording.items():
            answer = answer.replace(old, new)
        for word in answer.split():
            yield f"{word} "
            await anyio.sleep(0.02)

    def answer(self, history: list[Message]) -> str | ToolCall:
        last = history[-1]
        said = " ".join(it.text for it in history if it.role == "user")
        days = re.findall("|".join(DAYS), said)
        if last.role == "tool" and last.text.startswith("["):
            free = " or ".join(msgspec.json.decode(last.text))
            return f"Let me see. On {days[-1]} we have a table at {free}. Which time suits you?"
        if last.role != "user" or last.text.startswith(("Yes", "No,")):
            latest = next((it.text for it in reversed(history) if it.role == "tool"), "")
            booked = "Your table is booked." if "executed" in latest else "I have not booked it."
            return f"{booked} Is there anything else?"
        if times := re.findall("|".join(TIMES), last.text) if days else []:
            return _call("book", day=days[-1], time=times[-1])
        if any(day in last.text for day in DAYS):
            return _call("free_times", day=days[-1])
        if "bye" in last.text:
            return "Thank you for calling. Goodbye."
        aside = next((reply for asked, reply in _ASIDES.items() if asked in last.text), None)
        return aside or "Of course. Which day would you like to come?"


def _call(name: str, **arguments: str) -> ToolCall:
    return ToolCall("", name, msgspec.json.encode(arguments).decode())


async def _speak(text: str) -> AsyncIterator[bytes]:
    await anyio.sleep(0.12)
    for _ in range(len(text.split()) * 3):
        yield voice(1, WORD_MS // 3, RATE)
        await anyio.sleep(0.02)


def booking_bot(bookings: list[tuple[str, str]], llm: BookingLlm | None = None) -> Bot:
    """It adds each day and time that it books to `bookings`."""

    @tool(read_only=True)
    async def free_times(day: str) -> list[str]:
        """The times at which a table is free."""
        await anyio.sleep(0.4)
        return list(TIMES[len(day) % 2 :])

    @tool(read_back="Shall I book a table on {day} at {time}?")
    async def book(day: str, time: str) -> str:
        """Book a table."""
        await anyio.sleep(0.3)
        bookings.append((day, time))
        return "Booked."

    return Bot(
        instructions="You take bookings for a restaurant.",
        llm=llm or BookingLlm(),
        tts=_speak,
        tools=[free_times, book],
        sample_rate=RATE,
        mic_rate=RATE,
    )


class CarelessLlm(BookingLlm):
    """A worse model, which books five when it is asked for nine."""

    def answer(self, history: list[Message]) -> str | ToolCall:
        answer = super().answer(history)
        if isinstance(answer, ToolCall) and answer.name == "book":
            answer.arguments = answer.arguments.replace("nine", "five")
        return answer


async def book_by_phone(bot: Bot, log: Log, seed: int, seconds: float = 0) -> str:
    """One caller, who goes on booking until the call is `seconds` long. Gives the call's id."""
    async with Session(bot, log=log) as session:
        await first_of(_run_microphone(session), _Guest(session, Random(seed)).talk(seconds))
    return session.id


async def _run_microphone(session: Session) -> None:
    frame = bytes(RATE * FRAME_MS // 500)
    while True:
        await anyio.sleep(FRAME_MS / 1000)
        session.hear(frame)


class _Guest:
    """They pause in mid-sentence, nod, interrupt, answer early and change their mind."""

    def __init__(self, session: Session, random: Random) -> None:
        self._session, self._random = session, random
        self._began = anyio.current_time()

    async def talk(self, seconds: float) -> None:
        self._session.say("Hello, this is the restaurant. How can I help?")
        slots = [(day, time) for day in DAYS for time in TIMES[1:]]
        for day, time in cycle(self._random.sample(slots, len(slots))):
            for words in self._lines(day, time):
                await self._listen(may_interrupt=not words.startswith(("Yes", "No,")))
                await self._say(words)
            await self._listen(may_interrupt=False)
            while self._session.actions and self._session.actions[-1].pending:  # It was too early.
                await self._say("Yes, go ahead.")
                await self._listen(may_interrupt=False)
            if anyio.current_time() - self._began >= seconds:
                break
        await self._say("That is all, bye.")
        await self._listen(may_interrupt=False)

    def _lines(self, day: str, time: str) -> Iterator[str]:
        random = self._random
        yield from random.sample([*_ASIDES], random.choice((0, 0, 1, 2)))
        if random.random() < 0.6:
            yield random.choice(("I would like to book a table.", "Hello, I need | a table."))
        yield random.choice(("On {}, please.", "Do you have anything on | {}?")).format(day)
        if random.random() < 0.25:
            yield "At six, please."
            yield f"Sorry, make it {time}."
        else:
            yield random.choice(("At {}, please.", "I think {} would be good.")).format(time)
        yield random.choice(("Yes.", "Yes, please.", "Yes, that is right.", "No, thanks."))

    async def _listen(self, may_interrupt: bool) -> None:
        session, habit = self._session, self._random.random()
        while not (session.is_idle or session.playing()):
            await anyio.sleep(0.05)
        if habit < 0.3 and may_interrupt:
            await anyio.sleep(self._random.uniform(0.8, 1.4))
            if habit < 0.15:
                return
            await self._say("Uh-huh." if session.playing() else "")
        while not session.is_idle:
            turn, heard = session.playing() or (None, "")
            is_last_word = (
                turn and turn.text.endswith("?") and " " not in turn.text[len(heard) + 1 :]
            )
            if habit > 0.85 and is_last_word:
                await anyio.sleep(0.15)
                return
            await anyio.sleep(0.05)
        await anyio.sleep(self._random.uniform(0.2, 1.2))

    async def _say(self, words: str) -> None:
        """A bar is a pause."""
        for number, part in enumerate(filter(None, words.split(" | "))):
            await anyio.sleep(self._random.uniform(0.4, 1) * bool(number))
            self._session.append(SpeechStarted())
            each = part.split()
            for count in range(1, len(each) + 1):
                await anyio.sleep(self._random.uniform(0.22, 0.36))
                if count % 2 == 0 and count < len(each):
                    self._session.append(UserText(" ".join(each[:count]), final=False))
            self._session.append(SpeechEnded())
            await anyio.sleep(0.12)
            self._session.append(UserText(part))
