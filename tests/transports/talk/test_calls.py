"""Calls from a client that behaves as the page does."""

import asyncio

import pytest

from orchestrator import Bot, ServiceError, tool
from orchestrator.analysis.summary import summarize
from orchestrator.testing.gemini import Reply, SimulatedGemini
from orchestrator.testing.memory_log import MemoryCall
from orchestrator.testing.voice import voice
from orchestrator.transports.calls.call import IDLE_S
from tests.runtime.harness import Llm, Tts
from tests.transports.talk.bots import STORY, LoudnessAsr, answer, scripted
from tests.transports.talk.serving import TOKEN, closed, dial, on_page, serving
from turn_events import MicAudio, ToolCall, UserControl, UserText


def turns(log, page):
    return list(summarize(log.calls[page.session]).turns.values())


async def speak(page, ms, rate=16_000, quiet_ms=400):
    pcm, size = voice(1, ms, rate) + bytes(quiet_ms * rate // 500), rate // 25
    for at in range(0, len(pcm), size):
        await page.socket.send(pcm[at : at + size])
        await asyncio.sleep(0.02)


async def test_speech_over_a_reply_stops_it_and_the_log_agrees_with_what_was_played():
    async with serving(scripted("The ferry?", "Wait.")) as (url, log), on_page(url) as page:
        await speak(page, 300, quiet_ms=2250)
        await speak(page, 300)
        await page.until("finished", outcome="completed")
    cut, second = turns(log, page)
    assert page.speaker.voices == [(6, pytest.approx(cut.audio_played_ms, abs=1)), (7, 1200)]
    assert 1900 < cut.audio_played_ms < 2100
    shown = page.all("finished")[0]
    assert (shown["outcome"], shown["heard"]) == ("interrupted", cut.heard_text)
    assert shown["heard"] + shown["unheard"] == STORY
    assert second.audio_played_ms == 1200
    assert [it["text"] for it in page.all("user")] == ["The ferry?", "Wait."]
    assert [it["activity"] for it in page.all("status")] == [
        *["user_speaking", "thinking", "speaking"] * 2,
        "listening",
    ]


async def test_the_heard_text_grows_as_the_reply_plays():
    async with serving(scripted()) as (url, _), on_page(url) as page:
        await page.send("typed", text="ferry")
        await page.until("finished", outcome="completed", heard=STORY)
    counts = [it["heard"] for it in page.all("reply")]
    assert counts == sorted(counts)
    assert len(set(counts)) >= len(STORY.split()) - 2
    assert "".join(it["more"] for it in page.all("reply")).strip() == STORY


@tool(read_only=True)
async def clock() -> str:
    """Tell the time."""
    return "06:05"


@pytest.mark.parametrize("tts", [Tts(), None])
async def test_what_comes_before_and_after_a_tool_is_set_apart(tts):
    llm = Llm(["Let me check.", ToolCall("c", "clock", "{}")], "It is five past six in Yokohama.")
    async with serving(Bot(llm=llm, tts=tts, tools=[clock])) as (url, _), on_page(url) as page:
        await page.send("typed", text="The time?")
        await asyncio.sleep(2.2)
        await page.send("control", control="hang_up")
        shown = await page.until("finished")
    whole = "Let me check. It is five past six in Yokohama."
    assert shown["heard"] + shown["unheard"] == whole
    if tts:
        assert "".join(it["more"] for it in page.all("reply")) == whole
        assert whole[: page.all("reply")[-1]["heard"]] == shown["heard"] != whole


async def test_a_backchannel_pauses_and_nothing_is_lost_or_repeated():
    async with serving(scripted("uh huh")) as (url, _), on_page(url) as page:
        await page.send("typed", text="ferry")
        await asyncio.sleep(1.234)
        await speak(page, 200)
        await page.until("finished", outcome="completed")
    assert page.all("clear")
    assert sum(ms for _, ms in page.speaker.voices) == len(STORY.split()) * 300


async def test_a_model_that_speaks_for_itself_has_a_transcript_too():
    gemini = SimulatedGemini([Reply(STORY), Reply("Later it is.")])
    async with serving(Bot(realtime=gemini.provider())) as (url, log), on_page(url) as page:
        await page.send("typed", text="The ferry?")
        await page.until("reply")
        await asyncio.sleep(0.5)
        await page.send("typed", text="Make it later.")
        await page.until("finished", outcome="completed", heard="Later it is.")
    cut, shown = turns(log, page)[0], page.all("finished")[0]
    assert (shown["outcome"], shown["heard"]) == ("interrupted", cut.heard_text)
    assert shown["heard"] + shown["unheard"] == cut.text != cut.heard_text
    assert page.speaker.voices[0] == (1, pytest.approx(cut.audio_played_ms, abs=1))


async def test_a_partial_is_shown_until_it_is_settled():
    async def app(session):
        session.append(UserText("When does", final=False))
        session.append(UserText("When does it go?", end_of_turn=True))

    async with serving(scripted(), on_call=app) as (url, _), on_page(url) as page:
        await page.until("user", text="When does it go?")
    assert [it["text"] for it in page.all("partial")] == ["When does", ""]


async def test_a_microphone_at_another_rate_is_resampled():
    async with serving(scripted("Hello.")) as (url, log), on_page(url) as page:
        await page.send("microphone", rate=48_000)
        await speak(page, 600, 48_000)
        await page.until("user", text="Hello.")
    frames = [it for it in log.calls[page.session].events if isinstance(it, MicAudio)]
    assert sum(it.bytes for it in frames) == pytest.approx(32_000, rel=0.05)


async def test_nothing_is_heard_while_muted():
    async with serving(scripted("Hello.")) as (url, log), on_page(url) as page:
        await page.send("mute", muted=True)
        await speak(page, 300)
        assert not any(isinstance(it, MicAudio) for it in log.calls[page.session].events)
        await page.send("mute", muted=False)
        await speak(page, 300)
        await page.until("user", text="Hello.")


@pytest.mark.parametrize("tts", [Tts(), None])
async def test_vetoed_text_never_reaches_the_page(tts):
    llm = Llm("This first part is fine to say. The secret is out.")
    bot = Bot(llm=llm, tts=tts, moderate=lambda chunk: "secret" not in chunk)
    async with serving(bot) as (url, _), on_page(url) as page:
        await page.send("typed", text="Tell me.")
        await page.until("notice", notice="refused", text=bot.message("refused"))
        await asyncio.sleep(10)
    assert "secret" not in str(page.messages)
    assert str(page.messages).count("help with that") == 1


async def test_a_bot_with_no_voice_answers_in_text():
    async with serving(Bot(llm=answer)) as (url, _), on_page(url) as page:
        await page.send("typed", text=" \n")
        await page.send("typed", text="ferry")
        await page.until("finished", heard=STORY, unheard="")


@pytest.mark.parametrize(("confirm", "state"), [(True, "executed"), (False, "declined")])
async def test_the_buttons_decide_an_action(confirm, state):
    async with serving(scripted()) as (url, _), on_page(url) as page:
        await page.send("typed", text="A table, please.")
        proposal = await page.until("action", state="proposed", read_back="A table for 2 at 19:00?")
        await page.send("decide", action=proposal["action"] + 1, confirm=not confirm)
        await page.send("decide", action=proposal["action"], confirm=confirm)
        await page.until("action", state=state)


async def test_report_and_ask_for_a_person(caplog):
    async with serving(scripted()) as (url, log), on_page(url) as page:
        await page.send("typed", text="ferry")
        await page.until("reply")
        await page.send("report", comment="wrong time")
        await page.send("control", control="ask_for_person")
        await page.until("notice", route="person")
    assert turns(log, page)[0].reported
    controls = [it for it in log.calls[page.session].events if isinstance(it, UserControl)]
    assert [(it.control, it.comment) for it in controls] == [
        ("report", "wrong time"),
        ("person", ""),
    ]
    assert f"call {page.session}: the user asked for a person" in caplog.text


@pytest.mark.parametrize(
    ("control", "remembered"), [("delete_history", 1), ("withdraw_consent", 3)]
)
async def test_deleting_and_withdrawing_both_erase_the_stored_words(control, remembered):
    llm = Llm("Noted.")
    async with serving(scripted(llm=llm)) as (url, log), on_page(url) as page:
        await page.send("typed", text="My address is private.")
        await page.until("finished")
        await page.send("control", control=control)
        await page.until("erased", whole=True)
        await page.send("typed", text="Hello again.")
        await page.until("finished", turn=2)
    assert log.calls[page.session].events == []
    assert len(llm.asked[1]) == remembered


async def test_a_call_can_be_erased_after_its_end_and_a_failure_to_erase_is_told(monkeypatch):
    async def fail(_):
        return False

    async with serving(scripted()) as (url, log), on_page(url) as page:
        await page.send("typed", text="ferry")
        await page.until("reply")
        await page.send("control", control="hang_up")
        await page.until("ended")
        assert turns(log, page)[0].outcome == "interrupted"
        with monkeypatch.context() as patch:
            patch.setattr(MemoryCall, "erase", fail)
            await page.send("control", control="delete_history")
            await page.until("erased", whole=False)
        await page.send("control", control="delete_history")
        await page.until("erased", whole=True)
    assert log.calls[page.session].events == []


async def test_the_bot_hangs_up_after_its_goodbye_is_heard():
    async def app(session):
        await session.hang_up("Goodbye, number 3.")

    async with serving(scripted(), on_call=app, log=None) as (url, _), on_page(url) as page:
        await page.socket.wait_closed()
        assert page.speaker.voices == [(3, 900)]
        assert (page.messages[-1]["type"], page.socket.close_code) == ("ended", 1000)


@pytest.mark.parametrize("abruptly", [False, True])
async def test_a_page_that_goes_away_is_no_error(abruptly):
    async with serving(scripted()) as (url, log), on_page(url) as page:
        await page.send("typed", text="ferry")
        await page.until("reply")
        if abruptly:
            page.socket.transport.abort()
    assert summarize(log.calls[page.session]).ended == "closed"


async def test_a_call_in_which_nobody_takes_a_turn_ends(monkeypatch):
    monkeypatch.setattr("orchestrator.transports.calls.call.IDLE_S", IDLE_S / 100)
    async with serving(scripted()) as (url, _), on_page(url) as page:
        await asyncio.sleep(4)
        await page.send("typed", text="Hello.")
        await asyncio.sleep(4)
        assert not page.all("ended")
        await page.until("ended")


class Unreachable(LoudnessAsr):
    async def __aenter__(self):
        raise ServiceError("auth", "the key was refused")

    async def __aexit__(self, *_):
        pass


async def test_a_service_that_fails_is_explained_to_the_operator_only(caplog):
    async with serving(Bot(llm=answer, asr=Unreachable())) as (url, _), dial(url) as socket:
        assert await closed(socket) == "service"
    assert "the key was refused" in caplog.text


async def test_an_application_that_fails_ends_its_call():
    async def app(_):
        raise KeyError

    async with serving(scripted(), on_call=app) as (url, log), dial(url) as socket:
        assert await closed(socket) == "service"
    assert [summarize(call).ended for call in log.calls.values()] == ["error"]


async def test_an_application_is_cancelled_once_and_its_clean_up_is_waited_for():
    saved = []

    async def app(session):
        try:
            await asyncio.sleep(3600)
        finally:
            await asyncio.sleep(5)
            saved.append(session.id)

    async with serving(scripted(), on_call=app) as (url, _), on_page(url) as page:
        await page.send("control", control="hang_up")
        await page.until("ended")
        assert saved == [page.session]


@pytest.mark.parametrize(
    ("offer", "options", "user"),
    [
        ("user.4f2a", {}, "4f2a"),
        ("user." + "a" * 65, {}, ""),
        ("user.4f2a", {"user": lambda connection: connection.headers["x-account"]}, "ann"),
    ],
)
async def test_a_call_has_a_user(offer, options, user):
    offers, headers = ["talk.v1", f"token.{TOKEN}", offer], {"x-account": "ann"}
    async with (
        serving(scripted(), **options) as (url, log),
        dial(url, subprotocols=offers, additional_headers=headers) as socket,
    ):
        await socket.recv()
    assert [call.start.user for call in log.calls.values()] == [user]
