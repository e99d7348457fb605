"""One call to examples/clinic.py through the simulated Twilio, whatever its services are."""

import asyncio
import runpy
from pathlib import Path

from orchestrator.analysis.summary import summarize
from orchestrator.testing import voice
from orchestrator.testing.phone import AUTH_TOKEN, PUBLIC_URL, phoning

CLINIC = Path(__file__).parents[1] / "examples" / "clinic.py"
DESK, BORN = "+15005550001", "01311970"
OFFER = "We have Monday at nine or Tuesday at two or else on Friday at eleven in the morning."
SAID = ["Can I book a visit?", "Can I have Monday?", "Yes.", "Can I talk to a person?"]
REPLIES = [
    ("verify", {}),
    ("free_slots", {}),
    OFFER,
    ("book", {"slot": "Monday at 9"}),
    "You are booked.",
    ("front_desk", {}),
]


def load(file, monkeypatch, names=None, **urls):
    settings = {"PUBLIC_URL": PUBLIC_URL, "TWILIO_AUTH_TOKEN": AUTH_TOKEN, "FRONT_DESK": DESK}
    for name, value in (settings | {"CARTESIA_VOICE": "any"} | urls).items():
        monkeypatch.setenv(name, value)
    return runpy.run_path(str(file), names)["phone_line"].__globals__


async def phone(clinic, log):
    """Be verified, cut into the offer of slots, book one, and ask for a person."""
    sessions, greet = [], clinic["greet"]
    clinic["greet"] = lambda session, fields: sessions.append(session) or greet(session, fields)

    async def answer():
        await call.listen()
        call.speak(voice(1, 500, 8000))

    async def cut_into(words):
        async with asyncio.timeout(20):
            while words not in (sessions[0].playing() or ("", ""))[1]:
                await asyncio.sleep(0.02)
        await asyncio.sleep(0.9)
        call.speak(voice(1, 500, 8000))

    async with (
        clinic["bot"].services_open(),
        phoning(lambda log, **_: clinic["phone_line"](log), log=log) as call,
    ):
        await answer()
        await call.listen()
        await call.press(BORN)
        await cut_into("We have Monday")
        await answer()
        assert call.said[-1] == ("assistant", "Shall I book Monday at 9?")
        assert clinic["bookings"] == {}
        await answer()
        await asyncio.wait_for(call.ended(), 20)
    assert (call.told, call.dialled) == ([], DESK)
    assert [(slot, it.name) for slot, it in clinic["bookings"].items()] == [
        ("Monday at 9", "Sample Patient A")
    ]
    spoken = " ".join(it.text for it in sessions[0].history if it.role == "assistant")
    assert spoken.startswith("This is the clinic's AI assistant. We keep a transcript. Hello, Sa")
    assert spoken.index("Let me check the calendar.") < spoken.index("We have")
    assert spoken.strip().endswith("I'll put you through to the front desk.")


def heard_of_the_offer(stored, word_ms):
    """It must be the words whose audio was played, and no more."""
    (turn,) = [it for it in summarize(stored).turns.values() if it.text.startswith("We have")]
    words = int(turn.audio_played_ms // word_ms)
    assert 3 <= words < len(OFFER.split())
    assert turn.heard_text == " ".join(OFFER.split()[:words])
    return turn.heard_text
