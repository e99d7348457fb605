"""Key presses: as a turn, or read by the application, perhaps as a secret."""

import asyncio
from dataclasses import replace

import pytest

from orchestrator import Session, SessionClosed, tool
from orchestrator.analysis.check import check
from orchestrator.testing import voice
from orchestrator.text.messages import PRESSED_UNSHOWN
from tests.runtime.harness import Llm, calling, cascade
from turn_events import KeyPressed, MicAudio, Notify, ToolCall, ToolResult
from turn_events.codec import encode

PIN = "4821937"


async def press(call, keys, from_ms, gap_ms=300):
    for number, key in enumerate(keys):
        await call.at(from_ms + number * gap_ms)
        call.press(key)


def with_a_pin(entries, read_only=False, **options):
    @tool(confirm=False, read_only=read_only)
    async def ask_pin(session: Session):
        session.say("Prompt 5 asks you to key it in now.")
        entries.append(await session.read_keys(**options))

    llm = Llm([ToolCall("1", "ask_pin", "{}")], "Reply 2.", "Reply 3.")
    return cascade(llm, tools=[ask_pin], policy={"idle_ms": 4000})


@pytest.mark.parametrize(("keys", "asked_ms"), [("12", 2800), ("12#", 1100)])
async def test_keys_stop_the_bot_and_are_one_turn(keys, asked_ms):
    async with calling(cascade(Llm("Sales."))) as call:
        call.say("Menu 1 goes on and on and on.")
        await press(call, keys, 500)
        await call.idle()
    assert call.voices[0] == (1, 400)
    assert call.said[-2] == ("user", f"[Pressed on the keypad: {keys}]")
    assert call.turns[1].timings.sent // 1000 == asked_ms


@pytest.mark.parametrize("read_only", [False, True])
async def test_a_slow_entry_meets_no_waiting_message_idle_prompt_or_tool_deadline(read_only):
    async with calling(with_a_pin(entries := [], read_only, count=7)) as call:
        call.user_said("My balance")
        await press(call, PIN, 9000, gap_ms=8000)
        await call.idle()
    assert (entries, call.all(Notify), call.said[-1][1]) == ([PIN], [], "Reply 2.")
    assert [it.kind for it in check(call.stored)] == []
    assert "".join(it.key for it in call.all(KeyPressed)) == PIN


@pytest.mark.parametrize(
    ("keys", "from_ms", "entry"),
    [(PIN + "#", 1000, PIN), (PIN + "99", 1000, PIN), ("48#", 4000, "48"), ("48", 4000, "48")],
)
async def test_a_secret_is_nowhere_in_the_log_or_the_history(keys, from_ms, entry):
    bot = with_a_pin(entries := [], count=7, secret=True)
    async with calling(bot) as call:
        call.user_said("My balance")
        await call.at(900)
        call.hear(voice(1, 200, 16_000))
        await press(call, keys, from_ms)
        await call.idle()
        assert (entries, call.said[-1][1]) == ([entry], "Reply 2.")
        await press(call, PIN, 30_000, gap_ms=2300)
        await call.idle()
    assert {text for role, text in call.said if role == "user"} == {"My balance", PRESSED_UNSHOWN}
    assert not any(it.key for it in call.all(KeyPressed))
    assert not any(PIN.encode() in encode(it) for it in call.stored.events)
    assert not any(it.loud for it in call.all(MicAudio))


async def test_keys_that_come_ahead_of_the_read_count():
    async with calling(cascade(Llm())) as call:
        await press(call, "12", 0)
        reading = asyncio.create_task(call.read_keys(3, secret=True))
        await press(call, "3", 600)
        assert await reading == "123"
    assert call.said == []


async def test_a_user_who_speaks_instead_is_answered_at_once():
    async with calling(with_a_pin(entries := [])) as call:
        call.user_said("My balance")
        await call.speak("I have no keypad", 4000, 5000)
        await call.idle()
    assert (entries, call.all(Notify)) == ([""], [])
    assert ("user", "I have no keypad") in call.said
    assert call.turns[-1].timings.first_played < 6_000_000


async def test_a_read_that_is_cancelled_gives_the_microphone_back():
    async with calling(cascade(Llm())) as call:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(call.read_keys(secret=True), 1)
        call.hear(voice(1, 200, 16_000))
        reading = asyncio.create_task(call.read_keys())
        await asyncio.sleep(0)
        with pytest.raises(RuntimeError, match="already waiting"):
            await call.read_keys()
        with pytest.raises(ValueError, match="a key is"):
            call.press("12")
    with pytest.raises(SessionClosed):
        await reading
    assert call.all(MicAudio)[0].loud


async def test_keys_do_not_cut_the_reply_that_is_about_to_ask_for_them():
    bot = with_a_pin(entries := [], count=7, secret=True)
    llm = Llm([700, ToolCall("1", "ask_pin", "{}")], "Reply 2.")
    async with calling(replace(bot, llm=llm)) as call:
        call.user_said("My balance")
        await press(call, PIN, 400, gap_ms=100)
        await call.idle()
    assert entries == [PIN]


async def test_a_bot_with_secrets_hides_keys_that_come_before_any_read():
    async with calling(cascade(Llm(), secret_keys=True)) as call:
        await press(call, PIN, 0)
        await call.idle()
    assert call.said[0] == ("user", PRESSED_UNSHOWN)


@pytest.mark.parametrize("secret_keys", [True, False])
async def test_a_secret_that_is_keyed_at_a_menu_leaves_no_digit_in_the_log(secret_keys):
    async with calling(cascade(Llm(), secret_keys=secret_keys)) as call:
        if not secret_keys:
            await call.read_keys(secret=True, timeout_ms=100)
        menu = asyncio.create_task(call.read_keys(1))
        await press(call, PIN, 3000)
        assert await menu == PIN[0]
    assert [it.key for it in call.all(KeyPressed)] == [""] * len(PIN)


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("hangs_up", [False, True])
async def test_a_tool_that_asks_until_it_gets_an_entry_stops_when_the_call_ends(
    hangs_up, read_only
):
    entries = []

    @tool(confirm=False, read_only=read_only)
    async def ask_pin(session: Session):
        while len(entries) < 100:  # With no bound, a failure would block the loop for ever.
            entries.append(await session.read_keys(4))

    async with calling(cascade(Llm([ToolCall("1", "ask_pin", "{}")]), tools=[ask_pin])) as call:
        call.user_said("My balance")
        await call.at(1000)
        if hangs_up:
            await call.hang_up()
    assert len(entries) <= 1


async def test_a_read_ends_when_the_session_breaks_down(monkeypatch):
    with pytest.raises(ZeroDivisionError):
        async with Session(cascade(Llm())) as session:
            reading = asyncio.create_task(session.read_keys(4))
            await asyncio.sleep(1)
            monkeypatch.setattr("orchestrator.runtime.dispatcher.step", lambda *_: 1 / 0)
            session.interrupt()
    with pytest.raises(SessionClosed):
        await asyncio.wait_for(reading, 60)


def with_reads(entries, *counts, lookup_s=0, read_only=True):
    """All but the first are secret, and the bot does not declare that it has secrets."""

    @tool(confirm=False, read_only=read_only)
    async def look_up(session: Session):
        for number, count in enumerate(counts):
            session.say(f"Prompt {number + 5} asks you to key it in now.")
            entries.append(await session.read_keys(count, secret=number > 0))
            await asyncio.sleep(lookup_s)

    llm = Llm([ToolCall("1", "look_up", "{}")], "Reply 2.")
    return cascade(llm, tools=[look_up], policy={"tool_ms": 60_000})


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("lookup_s", [0, 0.5, 4, 14])
@pytest.mark.parametrize("gap_ms", [0, 300, 2500])
@pytest.mark.parametrize("keys", ["123456739125", "123456#7391#25#"])
async def test_each_read_gets_its_own_keys_whenever_it_begins(keys, gap_ms, lookup_s, read_only):
    bot = with_reads(entries := [], 6, 4, 2, lookup_s=lookup_s, read_only=read_only)
    async with calling(bot) as call:
        call.user_said("A refill")
        await press(call, keys, 4000, gap_ms)
        await call.idle()
    assert entries == ["123456", "7391", "25"]
    assert [text for role, text in call.said if role == "user"] == ["A refill"]
    assert "".join(it.key for it in call.all(KeyPressed)) == "123456"


@pytest.mark.parametrize(
    ("first", "later", "lookup_s", "pin"),
    [
        ("123456#", "7391", 0, "7391"),
        ("123456", "#", 0, ""),
        ("123456#", "#", 0, ""),
        ("1234567", "7391", 1, "7391"),
        ("123456", "7391#", 9, "7391"),
    ],
)
async def test_keys_after_a_pause_are_a_new_entry(first, later, lookup_s, pin):
    async with calling(with_reads(entries := [], 6, 4, lookup_s=lookup_s)) as call:
        call.user_said("A refill")
        await press(call, first, 4000)
        await press(call, later, 10_000)
        await call.at(10_500 + 2000 * lookup_s + 1000)
        assert entries == ["123456", pin]


async def test_keys_ahead_of_the_first_read_are_shared_out():
    async with calling(cascade(Llm())) as call:
        await press(call, "1234567391", 0, gap_ms=0)
        assert [await call.read_keys(6), await call.read_keys(4)] == ["123456", "7391"]


@pytest.mark.parametrize(("speaks", "wait_s", "entry"), [(0, 5, "2"), (0, 11, ""), (1, 5, "")])
async def test_a_key_too_many_does_not_answer_a_much_later_read(speaks, wait_s, entry):
    async with calling(cascade(Llm("Fine."))) as call:
        menu = asyncio.create_task(call.read_keys(1))
        await press(call, "12", 100)
        assert await menu == "1"
        if speaks:
            call.user_said("My balance")
        await asyncio.sleep(wait_s)
        assert await call.read_keys(1) == entry


@pytest.mark.parametrize(("again", "from_ms"), [("7391", 7500), ("7391#", 7500), ("7391", 9500)])
async def test_a_second_try_at_a_secret_does_not_answer_a_plain_read(again, from_ms):
    @tool(confirm=False)
    async def pay(session: Session):
        await session.read_keys(4, secret=True)
        await asyncio.sleep(5)
        session.say("Prompt 5 asks for the amount.")
        return await session.read_keys(2)

    llm = Llm([ToolCall("1", "pay", "{}")], "Reply 2.")
    async with calling(cascade(llm, tools=[pay], secret_keys=True)) as call:
        call.user_said("My bill")
        await press(call, "7391", 4000)
        await press(call, again, from_ms)
        await press(call, "25", 15_000)
        await call.at(16_000)
        assert [it.result for it in call.all(ToolResult)] == ['"25"']
