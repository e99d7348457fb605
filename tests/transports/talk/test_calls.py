"""Calls from a client that behaves as the page does."""

import asyncio
import json

import pytest

from orchestrator import Bot, Policy, ServiceError, tool
from orchestrator.analysis.summary import summarize
from orchestrator.testing.gemini import Reply, SimulatedGemini
from orchestrator.testing.voice import voice
from orchestrator.transports.calls.call import MAX_IDLE_S
from orchestrator.transports.talk.transcript import legible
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


async def test_an_unrecorded_report_quotes_the_reply_that_it_names_on_one_line(caplog):
    async with (
        serving(Bot(llm=Llm("First.", "Second.")), log=None) as (url, _),
        on_page(url) as page,
    ):
        for turn in (1, 2):
            await page.send("typed", text="Go on.")
            await page.until("finished", turn=turn)
        assert await page.ask("report", turn=1, comment="No.\nERROR")
    assert "reported a reply: 'First.', with the comment 'No.\\nERROR'" in caplog.text


@pytest.mark.parametrize(
    ("messages", "said"), [({}, "nobody is available"), ({"person": "Ring 555."}, "Ring 555.")]
)
@pytest.mark.parametrize("per_call", [False, True])
async def test_with_no_application_a_failure_promises_no_person(messages, said, per_call):
    async def refused(request):
        raise ServiceError("auth", "the key was refused")
        yield

    bot = scripted(llm=refused, messages=messages)
    async with serving((lambda _: bot) if per_call else bot) as (url, log), on_page(url) as page:
        await page.send("typed", text="Hello.")
        assert said in (await page.until("notice", route="person"))["text"]
        await asyncio.sleep(10)
    assert said in turns(log, page)[-1].heard_text


async def test_a_call_that_is_ending_still_answers_and_says_what_it_refuses():
    @tool(confirm=False)
    async def book(guests: int, time: str) -> str:
        """Book a table."""
        await asyncio.sleep(8)
        return "booked"

    async with serving(scripted(tools=[book])) as (url, _), on_page(url) as page:
        assert await page.ask("typed", text="A table, please.")
        await page.until("action", state="running")
        assert await page.ask("control", control="hang_up")
        assert not await page.ask("typed", text="Wait!")
        assert not await page.ask("decide", action=1, confirm=False)
        assert await page.ask("alive")
        assert not page.all("ended")
        await page.until("ended")
    assert page.all("action")[-1]["state"] == "executed"


@pytest.mark.parametrize(
    ("written", "shown"), [("We open at nine. We cl", "We open at nine."), ("We op", "")]
)
@pytest.mark.parametrize("voice_failed", [False, True])
async def test_with_no_voice_the_history_keeps_just_what_was_shown(written, shown, voice_failed):
    async def llm(request):
        if request.messages[-1].text == "When?":
            yield written
            await asyncio.sleep(3)
        yield "Fine."

    async def broken(text):
        raise ServiceError("no_audio", "it has no voice")
        yield

    bot = Bot(llm=llm, tts=broken if voice_failed else None, policy=Policy(on_no_audio="text"))
    async with serving(bot) as (url, log), on_page(url) as page:
        await page.send("typed", text="Hello.")
        await asyncio.sleep(20)
        page.messages.clear()
        await page.send("typed", text="When?")
        await asyncio.sleep(1)
        assert "".join(it["more"] for it in page.all("reply")) == shown
        await page.send("typed", text="Stop.")
        await page.until("finished", heard="Fine.")
    said = [it.text for it in summarize(log.calls[page.session]).history.messages()]
    assert said[said.index("When?") + 1 : said.index("Stop.")] == [shown] * bool(shown)


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (r'{"a":"\u5c71\u3000\ud83d\ude00"}', '{"a":"山\u3000😀"}'),
        (r'{"a":"\\u5c71\n","n":1.10}', r'{"a":"\\u5c71\n","n":1.10}'),
        (r'{"a":"\u0022\u001b\ud800"}', r'{"a":"\"\u001b\ud800"}'),
        ('{"a":"\u202e\\u202e"}', r'{"a":"\u202e\u202e"}'),
    ],
)
def test_arguments_are_shown_as_letters_and_keep_their_meaning(given, shown):
    assert legible(given) == shown
    assert json.loads(shown) == json.loads(given)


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
    monkeypatch.setattr("orchestrator.transports.calls.call.MAX_IDLE_S", MAX_IDLE_S / 100)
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
