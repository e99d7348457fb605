"""A call outlives its connection."""

import asyncio
from random import Random

import pytest

from orchestrator import Bot, ServiceError, Session, tool
from orchestrator.testing import openai_realtime
from orchestrator.testing.gemini import Reply, SimulatedGemini
from tests.runtime.harness import Tts, calling
from turn_events import Connected, Disconnected, Notify, Reconnect


async def test_case_25_go_away_moves_the_call_at_the_next_quiet_moment():
    server = SimulatedGemini([Reply(audio_ms=4000)], lifetime_ms=600_000)
    async with calling(Bot(realtime=server.provider())) as call:
        await call.at(539_000)
        call.cue("one")
        await call.cue("two").finished()
    assert [(it.reason, it.t // 1000) for it in call.all(Reconnect)] == [("go_away", 543_400)]
    assert [it.resumed for it in call.all(Connected)] == [False, True]
    assert (call.voices, call.all(Disconnected)) == ([(1, 4000), (2, 4000)], [])


async def test_case_25_go_away_is_obeyed_at_its_deadline_if_the_call_is_never_quiet():
    server = SimulatedGemini([Reply(audio_ms=40_000, speed=1)], lifetime_ms=20_000, go_away_ms=5000)
    async with calling(Bot(realtime=server.provider())) as call:
        turn = await call.cue("talk").finished()
    assert [(it.reason, it.t) for it in call.all(Reconnect)] == [("deadline", 18_000_000)]
    assert (turn.outcome, turn.reason, turn.audio_dropped_ms) == ("failed", "disconnected", 0)


@pytest.mark.parametrize("kind", ["gemini", "openai"])
async def test_case_26_what_waits_during_a_reconnect_is_sent_once(kind):
    @tool(read_only=True)
    async def look():
        await asyncio.sleep(9.8)
        return "it is sunny"

    if kind == "gemini":
        server = SimulatedGemini(
            lambda text: Reply(tool=("look", {}) if text == "weather" else None)
        )
    else:
        server = openai_realtime.SimulatedRealtime(
            lambda text: (
                openai_realtime.Reply("", tools=[("look", {})])
                if text == "weather"
                else openai_realtime.Reply()
            )
        )
    async with calling(Bot(realtime=server.provider(), tools=[look])) as call:
        call.cue("weather")
        await call.at(10_000)
        server.refuse(1)
        server.drop()
        await call.at(10_500)
        call.user_said("still there?")
        call.hear(bytes(960))
        await call.idle()
    if kind == "gemini":
        sent, mic_bytes = [cue.text for cue in server.cues[1:]], server.mic_bytes
    else:
        *earlier, note, said, _ = server.conversation.items
        assert (note.role, said.role) == ("system", "user")
        sent = [note.text + said.text, *(item.text for item in earlier)]
        mic_bytes = server.conversation.mic_bytes
    assert ("it is sunny" in sent[0], "still there?" in sent[0]) == (True, True)
    assert (sum("still there?" in text for text in sent), mic_bytes) == (1, 960)
    assert (call.outcomes[0], call.outcomes[-1]) == ("failed", "completed")


async def test_case_27_a_refused_handle_gives_way_to_history_and_never_both():
    server = SimulatedGemini([Reply("First.")])
    async with calling(Bot(realtime=server.provider())) as call:
        await call.cue("one").finished()
        await call.at(20_000)
        server.expire_handles()
        server.drop()
        await call.at(20_010)
        assert (await call.cue("two").finished()).outcome == "completed"
    assert [it.resumed for it in call.all(Connected)] == [False, False]
    assert "First." in str(server.conversation.seeded)


async def test_case_27_retries_back_off_and_end_in_an_explicit_failure():
    server = SimulatedGemini()
    async with calling(Bot(realtime=server.provider())) as call:
        server.refuse(100)
        server.drop()
        await call.at(1)
        turn = await call.cue("hello").finished()
        await call.at(60_000)
    assert server.refused == pytest.approx([0.25, 0.75, 1.75, 3.75, 7.75])
    assert [lost.retrying for lost in call.all(Disconnected)] == [True] * 5 + [False]
    assert (turn.outcome, call.all(Notify)[0].failure) == (
        "failed",
        call.all(Disconnected)[-1].failure,
    )


async def test_a_first_connection_that_fails_is_raised_and_not_retried():
    server = SimulatedGemini()
    server.refuse(1)
    with pytest.raises(ServiceError, match="503"):
        await Session(Bot(realtime=server.provider())).__aenter__()
    assert (len(server.refused), server.connections) == (1, [])


async def test_openai_is_reseeded_with_only_what_was_heard():
    reply = openai_realtime.Reply("one two three four five six", audio_ms=3000, speed=50)
    server = openai_realtime.SimulatedRealtime([reply])
    async with calling(Bot(realtime=server.provider())) as call:
        call.cue("count")
        await call.at(2000)
        call.interrupt()
        server.drop()
        await call.at(3000)
    assert [item.text.rstrip("… ") for item in server.conversation.items] == [
        "count",
        "one two three",
    ]


@pytest.mark.parametrize("kind", ["gemini", "openai"])
async def test_deleting_the_history_makes_the_provider_forget_too(kind):
    server = SimulatedGemini() if kind == "gemini" else openai_realtime.SimulatedRealtime()
    async with calling(Bot(realtime=server.provider())) as call:
        call.cue("my secret")
        await call.at(1000)
        call.delete_history()
        await call.cue("hello").finished()
    assert call.said == [("system", "hello"), ("assistant", "Hello there.")]
    assert [connection.resumed for connection in server.connections] == [False, False]
    assert not server.conversation.seeded


async def test_half_an_hour_of_go_aways_and_drops_answers_each_cue_once_or_reports_it_lost():
    random = Random(5)
    server = SimulatedGemini(
        lambda text: Reply(mark=int(text), complete=random.choice(["late", "early"]), chunk_ms=200),
        lifetime_ms=600_000,
    )
    drops = {3, 100, 101, 102}
    async with calling(Bot(realtime=server.provider())) as call:
        for number in range(1, 361):
            await call.at(number * 5000)
            call.cue(str(number))
            if number in drops:
                await asyncio.sleep(random.uniform(0, 0.6))
                server.drop()
        await call.idle()
    assert [int(cue.text) for cue in server.cues] == list(range(1, 361))
    assert len(call.all(Reconnect)) == 2
    whole = {mark for mark, ms in call.voices if ms == 1200}
    told = {notice.turn for notice in call.all(Notify)}
    assert all(
        turn.id in whole if turn.outcome == "completed" else turn.id in told for turn in call.turns
    )
    assert told == drops
    assert len(call.voices) == len(dict(call.voices))


async def test_a_connection_that_is_lost_for_good_is_spoken_of_once():
    server, tts = SimulatedGemini(), Tts()
    async with calling(Bot(realtime=server.provider(), tts=tts)) as call:
        server.refuse(100)
        server.drop()
        await call.at(1)
        cues = [call.cue(text) for text in ("one", "two", "three")]
        await call.at(60_000)
    assert [cue.record.outcome for cue in cues] == ["failed"] * 3
    assert [turn.heard_text for turn in call.turns if turn.heard_text] == [Bot().message("trouble")]


async def test_a_socket_that_times_out_is_not_taken_for_a_provider_that_is_never_ready():
    def connect():
        raise TimeoutError

    provider = SimulatedGemini().provider()
    provider.connect = connect
    with pytest.raises(ServiceError, match="the provider raised TimeoutError"):
        async with calling(Bot(realtime=provider)):
            pass
