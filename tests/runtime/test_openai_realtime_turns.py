"""The provider's history agrees with what was heard."""

import asyncio

import pytest

from orchestrator import Bot
from orchestrator.testing.openai_realtime import Reply, SimulatedRealtime
from orchestrator.testing.voice import voice
from tests.runtime.harness import calling


def spoken_items(server):
    assert server.conversation.errors == []
    items = server.conversation.items
    return [(item.audio_ms, item.truncated) for item in items if item.role == "assistant"]


async def speak_into(call):
    for frame in [voice(5, 20)] * 20 + [bytes(960)] * 60:
        call.hear(frame)
        await asyncio.sleep(0.02)


@pytest.mark.parametrize(
    ("reply", "cut_ms", "kept"),
    [
        pytest.param(Reply(audio_ms=12_000, speed=8), 4400, [(4000, True)], id="case 2"),
        pytest.param(Reply(["Preamble.", "Answer."]), 1600, [(1200, False)], id="case 5"),
        pytest.param(
            Reply(["A.", "B."], audio_ms=9000), 16_400, [(9000, False), (7000, True)], id="case 21"
        ),
        pytest.param(Reply(), 60, [], id="case 22"),
    ],
)
async def test_an_interruption_cuts_the_providers_history_at_the_heard_position(
    reply, cut_ms, kept
):
    server = SimulatedRealtime([reply, Reply()])
    async with calling(Bot(realtime=server.provider())) as call:
        call.cue("one")
        await call.at(cut_ms)
        call.interrupt()
        await call.cue("two").finished()
    assert [
        it for it in server.conversation.errors if it != "conversation_already_has_active_response"
    ] == []
    server.conversation.errors.clear()
    assert spoken_items(server) == [*kept, (1200, False)]
    assert call.voices == [(1, cut_ms - 400)] * bool(kept) + [(2, 1200)]


async def test_speech_is_answered_without_waiting_for_its_transcript():
    server = SimulatedRealtime([Reply("Hi.")], heard="Hello.")
    async with calling(Bot(realtime=server.provider())) as call:
        await speak_into(call)
        await call.idle()
    assert call.said == [("user", "Hello."), ("assistant", "Hi.")]
    assert [item.role for item in server.conversation.items] == ["user", "assistant"]


@pytest.mark.parametrize(
    ("heard", "voices", "roles"),
    [
        ("なるほど", [(1, 6000)], ["system", "assistant"]),
        ("違う", [(1, 1600), (2, 1200)], ["system", "assistant", "user", "assistant"]),
    ],
)
async def test_a_backchannel_resumes_and_stays_out_of_history_while_words_cut(heard, voices, roles):
    server = SimulatedRealtime([Reply("a long story " * 6, audio_ms=6000), Reply()], heard=heard)
    async with calling(Bot(realtime=server.provider())) as call:
        call.cue("talk")
        await call.at(2000)
        await speak_into(call)
        await call.idle()
    assert call.voices == voices
    assert [item.role for item in server.conversation.items] == roles
    assert [role for role, _ in call.said] == roles
