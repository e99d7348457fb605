import anyio
import pytest

from orchestrator import Bot, open_session
from orchestrator.testing import ScriptedLlm, ScriptedTts, SimulatedDeepgram, voice
from orchestrator.testing.phone import phoning
from orchestrator.transports import twilio_app
from turn_events import list_sessions

MENU = "This menu goes on and on and on and on."


def phone(on_call=None, **options):
    asr = SimulatedDeepgram(["My knee hurts and"]).provider()
    bot = Bot(asr=asr, llm=ScriptedLlm("Since when?"), tts=ScriptedTts())
    return phoning(twilio_app, bot, on_call=on_call, **options)


async def menu(session, fields):
    session.say(MENU)


async def test_listening_lasts_until_the_bot_has_been_quiet():
    async with phone(menu) as call:
        began = anyio.current_time()
        await call.listen(quiet_ms=500)
        assert anyio.current_time() - began == pytest.approx(0.1 + 3 + 0.5, abs=0.1)
        assert call.said == [("assistant", MENU)]
        with pytest.raises(AssertionError, match="said nothing for 2000 ms"):
            await call.listen(timeout_ms=2000)


@pytest.mark.parametrize("by_key", [False, True])
async def test_speech_that_the_caller_cuts_into_is_not_the_answer(by_key):
    async with phone(menu) as call:
        await anyio.sleep(1)
        await call.press("1") if by_key else call.speak(voice(1, 2000, 8000))
        await call.listen()
        assert call.said[-1] == ("assistant", "Since when?")


async def test_listening_ends_with_the_call():
    async def refuse(session, fields):
        await session.hang_up(f"Bye, {fields['From']}.")

    async with phone(refuse, fields={"From": "+15005550007"}) as call:
        await call.listen()
        with pytest.raises(AssertionError, match="nothing before the call ended"):
            await call.listen()
    assert call.said == [("assistant", "Bye, +15005550007.")]


async def test_calls_are_added_to_a_file_even_if_the_test_fails(tmp_path):
    async with phone(menu, log=tmp_path / "calls.db") as call:
        await call.listen()
    assert open_session(tmp_path / "calls.db").start == call.stored.start
    with pytest.raises(AssertionError, match="said nothing"):
        async with phone(log=tmp_path / "calls.db") as call:
            await call.listen(timeout_ms=1000)
    assert len(list_sessions(tmp_path / "calls.db")) == 2


@pytest.mark.parametrize(("pace", "took_s"), [({}, 3), ({"gap_ms": 0}, 0)])
async def test_keys_come_at_a_persons_pace_or_all_at_once(pace, took_s):
    entries = []

    async def ask(session, fields):
        entries.append(await session.read_keys(6))
        entries.append(await session.read_keys(4, secret=True))
        session.say("Thank you.")

    async with phone(ask) as call:
        await anyio.sleep(1)
        began = anyio.current_time()
        await call.press("123456#7391", **pace)
        assert anyio.current_time() - began == pytest.approx(took_s, abs=0.05)
        await call.listen()
    assert entries == ["123456", "7391"]
