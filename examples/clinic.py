"""A clinic's phone line: it checks who is calling, books a visit, and transfers on request.

    python examples/clinic.py

It needs what examples/phone.py needs, and in FRONT_DESK the number to transfer to. The patients
and slots are samples, and bookings are kept in memory.
"""

import asyncio
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from os import environ as env

from starlette.types import ASGIApp

from orchestrator import Bot, Session, ToolError, open_log, tool
from orchestrator.providers import Cartesia, Deepgram, OpenAIChat
from orchestrator.transports import listen, serve_calls, twilio_app
from turn_events import Log

STYLE = "You answer a clinic's phone. Speak in short, plain sentences. Give no medical advice. "
VERIFYING = STYLE + "Call verify before you help with a visit. If you cannot help, call front_desk."
BOOKING = STYLE + "The caller is verified. Offer free slots, and call book for the one they choose."
TRIES = 3


@dataclass(frozen=True)
class Patient:
    name: str
    born: str  # As it is keyed in: MMDDYYYY.


@dataclass
class Visit:
    patient: Patient | None
    tries: int = 0


SAMPLE_PATIENTS = {
    "+15005550006": Patient("Sample Patient A", "01311970"),
    "+15005550007": Patient("Sample Patient B", "12241985"),
}
SAMPLE_SLOTS = ["Monday at 9", "Tuesday at 2", "Friday at 11"]
bookings: dict[str, Patient | None] = {}


def look_up(fields: Mapping[str, str]) -> Visit:
    return Visit(SAMPLE_PATIENTS.get(fields["From"]))


async def greet(session: Session[Visit], fields: Mapping[str, str]) -> None:
    patient = session.data.patient
    session.say(f"Hello, {patient.name}. How can I help?" if patient else "Hello. How can I help?")


@tool(confirm=False)
async def verify(session: Session[Visit]) -> str:
    """Have the caller key in their date of birth. Never ask them to say it."""
    visit = session.data
    if visit.patient is None or visit.tries >= TRIES:
        raise ToolError("This caller cannot be verified by phone. Offer the front desk.")
    visit.tries += 1
    session.say("Please key in your date of birth as eight digits: month, day and year.")
    if await session.read_keys(8, secret=True) != visit.patient.born:
        raise ToolError("That is not the date on record.")
    session.change(instructions=BOOKING, tools=[free_slots, book, front_desk])
    return "Verified."


@tool(read_only=True)
async def free_slots(session: Session[Visit]) -> list[str]:
    """The slots that can be booked."""
    session.say("Let me check the calendar.")
    await asyncio.sleep(1)  # Your calendar's query goes here.
    return [slot for slot in SAMPLE_SLOTS if slot not in bookings]


@tool(read_back="Shall I book {slot}?")
async def book(session: Session[Visit], slot: str) -> str:
    """Book one of the free slots. The caller is asked to confirm, so do not ask them yourself."""
    if slot not in SAMPLE_SLOTS or slot in bookings:
        raise ToolError("That slot is not free.")
    bookings[slot] = session.data.patient
    return "Booked."


@tool(confirm=False, silent=True)
async def front_desk(session: Session[Visit]) -> None:
    """Transfer the caller to a person."""
    await session.transfer(env["FRONT_DESK"], "I'll put you through to the front desk.")


asr = Deepgram(url=env.get("DEEPGRAM_URL"))
llm = OpenAIChat("gpt-4.1", url=env.get("OPENAI_BASE_URL"))
tts = Cartesia(voice=env["CARTESIA_VOICE"], url=env.get("CARTESIA_URL"))
tools = [verify, front_desk]
bot = Bot(instructions=VERIFYING, asr=asr, llm=llm, tts=tts, tools=tools, secret_keys=True)


def phone_line(log: Log) -> ASGIApp:
    return twilio_app(
        bot,
        auth_token=env["TWILIO_AUTH_TOKEN"],
        public_url=env["PUBLIC_URL"],
        log=log,
        data=look_up,
        on_call=greet,
        notice="This is the clinic's AI assistant. We keep a transcript.",
        person=env["FRONT_DESK"],
    )


async def main() -> None:
    terminated = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminated.set)
    async with open_log("calls.db") as log, bot.services_open():
        listener = listen(env.get("HOST", "127.0.0.1"), int(env.get("PORT", 8765)))
        async with serve_calls(phone_line(log), listener) as url:
            print(f"Set Twilio's voice webhook to {env['PUBLIC_URL']}/voice. Serving on {url}")
            await terminated.wait()


if __name__ == "__main__":
    asyncio.run(main())
