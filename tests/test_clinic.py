from pathlib import Path

from orchestrator import open_session
from orchestrator.testing import (
    ChatReply,
    SimulatedCartesia,
    SimulatedDeepgram,
    SimulatedOpenAI,
    run_virtual,
)
from orchestrator.testing.cartesia import Speech
from orchestrator.testing.pytest_helper import assert_sound
from tests import clinic_call
from turn_events import KeyPressed


def test_a_patient_is_verified_books_and_is_transferred(cli, monkeypatch):
    asr, tts = SimulatedDeepgram(clinic_call.SAID), SimulatedCartesia([Speech(word_ms=200)])
    llm = SimulatedOpenAI(
        [
            ChatReply(it) if isinstance(it, str) else ChatReply("", tools=[it])
            for it in clinic_call.REPLIES
        ]
    )

    async def call():
        async with asr.serve() as asr_url, llm.serve() as llm_url, tts.serve() as tts_url:
            urls = {"DEEPGRAM_URL": asr_url, "OPENAI_BASE_URL": llm_url, "CARTESIA_URL": tts_url}
            clinic = clinic_call.load(clinic_call.CLINIC, monkeypatch, **urls)
            await clinic_call.phone(clinic, "calls.db")

    run_virtual(call())
    stored = open_session("calls.db")
    assert_sound(stored)
    clinic_call.heard_of_the_offer(stored, 200)
    assert [it.key for block in stored.blocks() for it in block if type(it) is KeyPressed] == [
        ""
    ] * 8
    assert cli("export", "calls.db", "-o", "masked.jsonl").code == 0
    replayed = cli("replay", "masked.jsonl")
    assert (replayed.code, "identical" in replayed.out) == (0, True)
    raw = cli("export", "calls.db", "--raw").out
    assert ("Sample Patient A" in raw, clinic_call.BORN in raw) == (True, False)
    assert not any(clinic_call.BORN.encode() in it.read_bytes() for it in Path().iterdir())
    sent = repr(vars(llm))
    assert ("Verified." in sent, clinic_call.BORN in sent) == (True, False)


def test_it_is_short():
    assert len(clinic_call.CLINIC.read_text().splitlines()) <= 150
