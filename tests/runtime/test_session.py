"""A session as an application meets it: leaving, threads, subscribers, controls and isolation."""

import asyncio
import gc
import threading
import tracemalloc
from pathlib import Path

import pytest

from orchestrator import (
    Bot,
    ConfigError,
    FellBehind,
    Policy,
    ServiceError,
    Session,
    SessionClosed,
    open_log,
    open_session,
    tool,
)
from orchestrator.analysis.summary import summarize
from orchestrator.providers.gemini import Gemini
from orchestrator.testing.gemini import SimulatedGemini
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.testing.speaker import TapeSpeaker
from tests.runtime.harness import Llm, Tts, assert_sound, calling, cascade
from turn_events import (
    AnswerTool,
    AudioChunk,
    Cue,
    Flush,
    MicAudio,
    Notify,
    Timer,
    ToolCall,
    TurnEnded,
    UserText,
    list_sessions,
)

ONE = "Reply 1 comes here."


@pytest.mark.parametrize("how", ["closed", "error", "cancelled", "cancelled again and again"])
@pytest.mark.parametrize("kind", ["gemini", "cascade"])
async def test_leaving_leaves_no_task_and_a_whole_log(tmp_path, kind, how):
    async def talk(bot):
        async with open_log(tmp_path / "calls.db") as log, Session(bot, log=log) as session:
            session.cue("go")
            await asyncio.sleep(0.6)
            playing.set()
            if how == "error":
                raise KeyError
            await asyncio.sleep(0 if how == "closed" else 100)

    playing = asyncio.Event()
    async with SimulatedGemini().serve() as url:
        bot = cascade(Llm([ONE, " And", 1500], stubborn=True), Tts(gap_ms=400, stubborn=True))
        if kind == "gemini":
            bot = Bot(realtime=Gemini(url=url))
        task = asyncio.create_task(talk(bot))
        await playing.wait()
        if how == "cancelled":
            task.cancel()
        while how.endswith("again") and task.cancel():
            await asyncio.sleep(0.001)
        await asyncio.gather(task, return_exceptions=True)
    assert asyncio.all_tasks() == {asyncio.current_task()}
    stored = open_session(tmp_path / "calls.db")
    assert_sound(stored)
    assert summarize(stored).ended == how.split()[0]


async def test_cancelling_while_connecting_leaves_no_task():
    async def mute(reader, writer):
        await reader.read()
        writer.close()

    async with await asyncio.start_server(mute, "127.0.0.1", 0) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(1), Session(Bot(realtime=Gemini(url=url))):
                pass
        await asyncio.sleep(0.1)
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_closed_session_says_so_and_its_waiters_return():
    async with Session(Bot()) as session:
        turn, events = session.cue("go"), session.events(TurnEnded)
    assert (await turn.finished()).reason == "session_ended"
    assert [event.outcome async for event in events] == ["interrupted"]
    session.hear(bytes(2))
    with pytest.raises(SessionClosed):
        session.cue("again")


def test_other_threads_may_call_a_session():
    async def main():
        async with calling(Bot()) as call:
            threads = [
                threading.Thread(target=lambda: [call.hear(bytes(640)) for _ in range(200)])
                for _ in range(4)
            ]
            for thread in threads:
                thread.start()
            await asyncio.gather(*(asyncio.to_thread(thread.join) for thread in threads))
            turn = await asyncio.to_thread(call.cue, "go")
            await asyncio.to_thread(call.interrupt)
            assert (await turn.finished()).outcome == "interrupted"
        assert sum(piece.bytes for piece in call.all(MicAudio)) == 800 * 640

    asyncio.run(main())


async def test_an_input_raised_by_a_subscriber_waits_its_turn():
    async with calling(Bot()) as call:
        call.subscribe(lambda events: isinstance(events[0], Flush) and call.cue("new"))
        call.cue("old")
        call.flush_scene()
    assert [turn.prompt for turn in call.turns] == ["old", "new"]
    assert [event.seq for event in call.stored.events] == list(range(len(call.stored.events)))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda session: session.hear(b"odd"),
        lambda session: session.cue("  "),
        lambda session: session.events("turn_ended"),
        lambda session: session.subscribe(asyncio.sleep),
        lambda session: session.cue("go", "gossip"),
        lambda session: session.append(Timer("quiet")),
        lambda session: session.append(AudioChunk(4, 24_000), b"\0\0"),
        lambda session: session.append(MicAudio(2, 0)),
    ],
)
async def test_misuse_is_refused_and_harms_neither_the_call_nor_its_log(misuse):
    async with calling(Bot()) as call:
        with pytest.raises((ValueError, TypeError)):
            misuse(call)
        call.cue("half an emoji \ud83d")
    assert call.turns[0].prompt == "half an emoji ?"


def test_a_bot_that_cannot_work_is_refused():
    with pytest.raises(ConfigError, match="quiet_ms"):
        Bot(policy=Policy(quiet_ms=-1))
    with pytest.raises(ConfigError, match="speaks at 24000"):
        Bot(realtime=SimulatedGemini().provider(), sample_rate=16_000)
    with pytest.raises(ConfigError, match="speaker's rate"):
        Session(Bot(), speaker=TapeSpeaker(8000))


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"sample_rate": 24_000.0}, "sample_rate"),
        ({"mic_rate": 16_000.0}, "mic_rate"),
        ({"instructions": None}, "instructions"),
        ({"instructions": Path("prompt.txt")}, "instructions"),
        ({"instructions": "\ud83d"}, "instructions"),
        ({"messages": {"wating": "Hold on."}}, "wating"),
        ({"messages": {"waiting": None}}, "messages"),
        ({"language": "French"}, "language"),
    ],
)
def test_a_setting_of_the_wrong_type_is_refused(setting, cause):
    with pytest.raises(ConfigError, match=cause):
        Bot(**setting)


async def test_values_as_other_libraries_give_them_leave_a_log_that_can_be_read(tmp_path):
    class Token(str):
        pass

    async def asr(microphone):
        yield UserText(Token("hel"), final=None)
        yield UserText(Token("hello"), final=1, end_of_turn="yes")

    async def llm(request):
        yield Token(ONE)

    async with (
        open_log(tmp_path / "calls.db") as log,
        Session(cascade(llm, asr=asr), log=log) as session,
    ):
        session.hear(bytes(640), 16_000.0)
        await asyncio.sleep(3)
        session.append(Flush(Token("scene")))
    stored = open_session(tmp_path / "calls.db")
    assert_sound(stored)
    assert [(it.prompt, it.heard_text) for it in summarize(stored).turns.values()] == [
        ("hello", ONE)
    ]


async def test_a_service_error_of_an_unknown_kind_fails_only_its_request():
    async def llm(request):
        raise ServiceError("rate_limit", "slow down")
        yield

    async with calling(Bot(llm=llm)) as call:
        assert (await call.cue("go").finished()).outcome == "failed"


def explode(*_):
    raise RuntimeError("boom")


class BrokenSpeaker(TapeSpeaker):
    play = explode


@pytest.mark.parametrize("part", ["tool", "hook", "speaker", "subscriber", "unread", "core"])
async def test_one_sessions_trouble_touches_no_other(part, monkeypatch):
    @tool(read_only=True)
    async def look():
        explode()

    log = MemoryLog()
    answers = [[ToolCall("c", "look", "{}")]] * (part == "tool") + [ONE]
    bot = cascade(Llm(*answers), tools=[look], moderate=explode if part == "hook" else None)

    async def troubled():
        async with Session(
            bot, speaker=BrokenSpeaker() if part == "speaker" else None, log=log
        ) as session:
            unread = session.events()
            if part == "subscriber":
                session.subscribe(explode)
            turn = session.cue("go")
            for _ in range(30_000 * (part == "unread")):
                session.hear(bytes(6400))
            if part == "core":
                monkeypatch.setitem(session._entered.state.handlers, Flush, explode)
                session.flush_scene()
            outcome = (await turn.finished()).outcome
        [_ async for _ in unread]
        return outcome

    async with calling(cascade(Llm(ONE)), log=log) as healthy:
        _, outcome = await asyncio.gather(
            healthy.cue("go").finished(), troubled(), return_exceptions=True
        )
    assert healthy.voices == [(1, 1200)]
    expected = {"hook": "failed", "speaker": "failed", "unread": FellBehind, "core": RuntimeError}
    assert (outcome if isinstance(outcome, str) else type(outcome)) == expected.get(
        part, "completed"
    )


@pytest.mark.parametrize("slow", [False, True])
async def test_a_vetoed_chunk_and_all_after_it_go_unspoken(slow):
    async def ask_a_service(chunk):
        await asyncio.sleep(0.05)
        return "2" not in chunk

    tts, fallback = Tts(), Llm(ONE)
    moderate = ask_a_service if slow else lambda chunk: "2" not in chunk
    bot = cascade(Llm("Fine 1. Rude 2. More 3."), tts, moderate=moderate, fallback_llm=fallback)
    async with calling(bot) as call:
        call.user_said("go")
        await call.idle()
    assert tts.texts == ["Fine 1.", "Sorry, I can't help with that."]
    assert ("Rude" in str(call.said), fallback.requests) == (False, [])


async def test_the_user_can_report_a_reply_and_ask_for_a_person():
    async with calling(cascade(Llm(ONE))) as call:
        call.cue("go")
        await call.at(500)
        call.report(comment="wrong")
        call.ask_for_person()
        await call.idle()
    assert [(turn.reported, turn.notice) for turn in call.turns] == [
        (True, None),
        (False, "person"),
    ]
    assert ([it.route for it in call.all(Notify)], call.voices[0]) == (["person"], (1, 300))


async def test_a_deleted_history_reaches_no_later_request_nor_a_resumed_session():
    llm = Llm(ONE)
    async with calling(cascade(llm)) as call:
        call.user_said("my secret")
        await call.at(1000)
        call.delete_history()
        await call.cue("hello").finished()
    assert llm.asked[1] == [("system", "hello")]
    assert llm.requests[0].session != llm.requests[1].session
    async with calling(cascade(llm), resume=call.stored) as later:
        assert later.said == [("system", "hello"), ("assistant", ONE)]


async def test_withdrawing_consent_erases_the_call_and_it_goes_on(tmp_path):
    async with (
        open_log(tmp_path / "calls.db") as log,
        Session(cascade(Llm(ONE)), log=log) as session,
    ):
        await session.cue("my secret").finished()
        await session.withdraw_consent()
        assert (await session.cue("another secret").finished()).outcome == "completed"
    assert list_sessions(tmp_path / "calls.db") == []
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())


async def test_case_32_memory_does_not_grow_with_the_call():
    async def deaf(microphone):
        yield await asyncio.Future()

    async def minutes(count):
        for _ in range(count * 6):
            session.cue("go")
            for _ in range(10):
                for _ in range(50):
                    session.hear(bytes(640))
                await asyncio.sleep(1)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    async def llm(request):
        yield ONE

    tracemalloc.start()
    try:
        async with Session(cascade(llm, asr=deaf)) as session:
            early, late = await minutes(12), await minutes(12)
    finally:
        tracemalloc.stop()
    assert late - early < 72 * 850  # What remains of a turn: two lines of history and transcript.


async def test_an_application_with_its_own_connection_is_given_each_tools_answer():
    @tool(read_only=True)
    async def look():
        return {"sky": "clear"}

    def send(events):
        sent.extend(call.tool_answer(it.call) for it in events if isinstance(it, AnswerTool))

    sent = []
    async with calling(Bot(tools=[look])) as call:
        call.subscribe(send)
        call.cue("go")
        call.append(ToolCall("c", "look", "{}"))
        await call.idle()
    assert sent == ['{"sky":"clear"}']


@pytest.mark.parametrize(
    "setting", [{"policy": {}}, {"messages": 5}, {"llm": "gpt"}, {"consent": len}]
)
def test_a_setting_of_the_wrong_type_is_named(setting):
    with pytest.raises(ConfigError, match=f"^{next(iter(setting))} must be a"):
        Bot(**setting)


async def test_a_bad_append_is_refused_and_the_call_goes_on():
    async with calling(cascade(Llm(ONE))) as call:
        with pytest.raises(TypeError, match="the class Flush"):
            call.append(Flush)
        with pytest.raises(TypeError, match="bytes-like"):
            call.append(Flush(), 5)
        with pytest.raises(ValueError, match="blank"):
            call.append(Cue(" "))
        with pytest.raises(TypeError, match="must be a str"):
            call.cue(None)
        assert (await call.cue("go").finished()).outcome == "completed"
