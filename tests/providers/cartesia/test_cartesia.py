import asyncio
import json
from contextlib import aclosing, suppress

import pytest
from cartesia import AsyncCartesia
from cartesia.types import GenerationRequest, WebsocketResponse
from cartesia.types.websocket_client_event import CancelContextRequest
from pydantic import TypeAdapter

from orchestrator import ConfigError, ServiceError
from orchestrator.botfile import load_bot
from orchestrator.providers.cartesia import Cartesia
from orchestrator.testing.cartesia import SimulatedCartesia, Speech
from orchestrator.testing.voice import voices_in
from tests.runtime.harness import Llm, calling, cascade
from turn_events import RequestFailed, WordTiming


class Scripted(SimulatedCartesia):
    """Answers each request with the same frames."""

    def __init__(self, *frames):
        super().__init__()
        self.frames = frames

    async def _converse(self, peer):
        with suppress(peer.closed):
            while True:
                head = {"context_id": json.loads(await peer.recv())["context_id"]}
                for frame in (*self.frames, {"type": "done"}):
                    await peer.send(frame if isinstance(frame, str) else json.dumps(head | frame))
        return 1000, ""


async def spoken(tts, text):
    pieces = [piece async for piece in tts(text)]
    timings = [(text[: p.chars], p.ms) for p in pieces if isinstance(p, WordTiming)]
    return voices_in(b"".join(piece for piece in pieces if isinstance(piece, bytes))), timings


@pytest.mark.parametrize(
    ("text", "words", "prefixes"),
    [
        (
            "“No, no,” I said.",
            "no no i said",
            ["“No,", "“No, no,”", "“No, no,” I", "“No, no,” I said."],
        ),
        ("Pay $4 to Stan, a pal", "Pay four to a", ["Pay", "Pay $4 to", "Pay $4 to Stan, a"]),
        (
            "はい、「4名」です。",
            "は い 、 4 名 す",
            ["は", "はい、", "はい、「4", "はい、「4名」", "はい、「4名」です。"],
        ),
        ("İstanbul is big", "İstanbul is", ["İstanbul", "İstanbul is"]),
        ("1 is a very long way from the next one", "one is", ["1 is"]),
    ],
)
async def test_timed_words_are_found_in_the_text(text, words, prefixes):
    timed = {"words": words.split(), "end": [0.5] * len(words.split())}
    tts = Scripted({"type": "timestamps", "word_timestamps": timed}).provider()
    assert (await spoken(tts, text))[1] == [(prefix, 500) for prefix in prefixes]


async def test_a_cut_reply_is_remembered_to_the_word_and_its_late_audio_is_dropped():
    server = SimulatedCartesia([Speech(speed=1.25)])
    llm = Llm("One two three four five six seven.", "Next one.")
    async with calling(cascade(llm, server.provider())) as call:
        call.user_said("Count")
        await call.at(1200)
        call.user_said("Stop")
        await call.idle()
    assert call.voices == [(1, 1000), (2, 600)]
    assert [text for _, text in call.said] == ["Count", "One two three", "Stop", "Next one."]
    first, cancel, _ = server.received
    assert cancel == {"context_id": first["context_id"], "cancel": True}
    assert len(server.connections) == 1


async def test_calls_share_a_connection_that_outlives_all_but_the_last():
    server = SimulatedCartesia(lambda text: Speech(error="No such voice" * ("bad" in text)))
    tts = server.provider()
    async with tts:
        await asyncio.sleep(1)
        assert len(server.connections) == 1
        texts = "a b c", "bad", "d"
        one, bad, three = await asyncio.gather(
            *(spoken(tts, text) for text in texts), return_exceptions=True
        )
        assert server.connections[0].closed_at is None
    assert one == ([(1, 900)], [("a", 300), ("a b", 600), ("a b c", 900)])
    assert (str(bad), three[0]) == ("Cartesia failed: No such voice", [(3, 300)])
    assert [connection.closed_at is None for connection in server.connections] == [False]


@pytest.mark.parametrize(("dropped_ms", "failures"), [(500, 0), (1150, 1)])
async def test_a_lost_connection_is_made_again(dropped_ms, failures):
    server = SimulatedCartesia()
    async with calling(cascade(Llm("Hello there."), server.provider())) as call:
        asyncio.get_running_loop().call_later(dropped_ms / 1000, server.drop)
        await call.at(1000)
        turn = await call.cue("Greet").finished()
    assert (turn.outcome, [ms for _, ms in call.voices]) == ("completed", [600])
    assert len(call.all(RequestFailed)) == failures


async def test_a_chunk_cancelled_before_it_was_sent_is_never_sent():
    server = SimulatedCartesia()
    async with server.serve() as url, Cartesia(voice="v", url=url) as tts:
        speaking = asyncio.create_task(spoken(tts, "Unwanted"))
        await asyncio.sleep(0)
        speaking.cancel()
        await spoken(tts, "Wanted")
    assert [frame["transcript"] for frame in server.received] == ["Wanted"]


@pytest.mark.parametrize(
    ("frame", "failure", "cause"),
    [
        ("<html>", "malformed", "unreadable Cartesia frame"),
        ({"type": "chunk", "data": "?"}, "malformed", "base64"),
        ('{"type":"error","title":"Busy"}', "service", "Cartesia failed: Busy"),
        ({"type": "error", "status_code": 401, "message": "Bad my-key"}, "auth", r"Bad \[hidden\]"),
    ],
)
async def test_a_failure_has_its_cause(frame, failure, cause):
    with pytest.raises(ServiceError, match=cause) as raised:
        await spoken(Scripted(frame).provider(api_key="my-key"), "Hello")
    assert raised.value.failure == failure


async def test_a_reader_that_falls_far_behind_fails_and_its_chunk_is_cancelled(monkeypatch):
    monkeypatch.setattr("orchestrator.providers.cartesia.connection.MAX_UNREAD", 4)
    server = SimulatedCartesia()
    async with server.provider() as tts:
        pieces = tts("a b c d e f g h")
        await anext(pieces)
        await asyncio.sleep(0.3)
        with pytest.raises(ServiceError, match="faster than it was read"):
            [piece async for piece in pieces]
        assert (await spoken(tts, "Next"))[0] == [(2, 300)]
    assert server.received[1]["cancel"]


@pytest.mark.parametrize(("told", "refusals"), [(2, 0), (None, 3), (3, 1)])
async def test_chunks_over_the_limit_wait_their_turn(told, refusals):
    server = SimulatedCartesia(max_contexts=2)
    async with server.provider(max_contexts=told) as tts:
        heard = await asyncio.gather(*(spoken(tts, "a " * n) for n in range(1, 6)))
        assert [voices for voices, _ in heard] == [[(n, 300 * n)] for n in range(1, 6)]
        assert server.over_limit == refusals
        server.max_contexts, began = None, asyncio.get_running_loop().time()
        await asyncio.gather(*(spoken(tts, "a") for _ in range(told or 9)))
        assert asyncio.get_running_loop().time() - began == pytest.approx(0.16)


@pytest.mark.parametrize(("cancel_s", "next_s"), [(0.05, 1.05), (0.2, 1.9)])
async def test_a_cancelled_context_keeps_its_place_until_it_is_over(cancel_s, next_s):
    server = SimulatedCartesia(max_contexts=1)
    async with server.provider(max_contexts=1) as tts:
        *unwanted, wanted = (asyncio.create_task(spoken(tts, it)) for it in ("a " * 30, "b", "c"))
        await asyncio.sleep(cancel_s)
        for task in unwanted:
            task.cancel()
        assert (await wanted)[0] == [(2, 300)]
        assert asyncio.get_running_loop().time() == pytest.approx(next_s + 0.16)
    assert server.over_limit == 0


async def test_a_limit_that_others_have_used_up_is_a_failure():
    with pytest.raises(ServiceError, match="Too many contexts"):
        await spoken(SimulatedCartesia(max_contexts=0).provider(), "Hello")


async def test_a_lost_connection_fails_the_chunks_that_wait():
    server = SimulatedCartesia()
    async with server.provider(max_contexts=1) as tts:
        asyncio.get_running_loop().call_later(0.05, server.drop)
        errors = await asyncio.gather(spoken(tts, "a"), spoken(tts, "b"), return_exceptions=True)
    assert [error.failure for error in errors] == ["connection"] * 2


@pytest.mark.parametrize("in_memory", [True, False])
async def test_a_refused_connection_gives_its_cause_and_its_wait(in_memory):
    server = SimulatedCartesia()
    server.refuse(1, 429, "Too many sockets", retry_after_s=2)
    async with server.serve() as url:
        tts = server.provider() if in_memory else Cartesia(voice="v", url=url)
        with pytest.raises(ServiceError, match=r"429.*Too many sockets") as raised:
            await spoken(tts, "Hello")
    assert raised.value.retry_after_ms == 2000


async def test_a_wrong_key_is_an_auth_failure():
    async with SimulatedCartesia(api_key="secret").serve() as url:
        with pytest.raises(ServiceError, match="/tts/websocket: HTTP 401") as raised:
            await spoken(Cartesia(voice="v", url=url, api_key="wrong"), "Hello")
    assert raised.value.failure == "auth"


async def test_our_frames_validate_against_the_sdk():
    server = SimulatedCartesia(api_key="secret")
    settings = {"language": "ja", "options": {"generation_config": {"speed": 1.2}}}
    async with (
        server.serve() as url,
        Cartesia(voice="v", url=url, api_key="secret", **settings) as tts,
    ):
        async with aclosing(tts("こんにちは")) as pieces:
            await anext(pieces)
        await asyncio.sleep(1)
    for kind, frame in zip((GenerationRequest, CancelContextRequest), server.received, strict=True):
        assert kind.model_validate(frame, strict=True).model_extra == {}


async def test_the_sdk_takes_the_simulator_for_its_server():
    audio = {"container": "raw", "encoding": "pcm_s16le", "sample_rate": 24_000}
    server = SimulatedCartesia([Speech(), Speech(error="No")], api_key="secret")
    async with (
        server.serve() as url,
        AsyncCartesia(api_key="secret", websocket_base_url=url) as client,
        client.tts.websocket_connect() as socket,
    ):
        answers = []
        for _ in range(2):
            voice = {"mode": "id", "id": "v"}
            context = socket.context(
                model_id="sonic-3.5", voice=voice, output_format=audio, add_timestamps=True
            )
            await context.push("Hello ")
            await context.push("there")
            await context.no_more_inputs()
            answers += [answer async for answer in context.receive()]
    for answer in answers:  # The SDK builds its answers without checking them.
        TypeAdapter(WebsocketResponse).validate_python(answer.to_dict())
    assert [answer.type for answer in answers] == [*["chunk", "timestamps"] * 2, "done", "error"]
    assert voices_in(answers[0].audio + answers[2].audio) == [(1, 600)]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("", "missing required field `voice`"),
        ('voice = "v"\nsample_rate = 11025', "sample_rate must be one of"),
        ('voice = "v"\nsample_rate = 8000', "a service speaks at 8000"),
        ('voice = "v"\nmax_contexts = 0', "max_contexts must be"),
        ('voice = "v"\noptions = {continue = true}', "cannot set continue"),
    ],
)
def test_a_bad_setting_is_refused_when_the_bot_is_loaded(setting, cause, tmp_path):
    llm = '[llm]\nprovider = "openai"\nmodel = "m"\nurl = "http://a.invalid"'
    tts = '[tts]\nprovider = "cartesia"\nurl = "ws://a.invalid"'
    (path := tmp_path / "bot.toml").write_text(f"{llm}\n{tts}\n{setting}")
    with pytest.raises(ConfigError, match=cause):
        load_bot(str(path))


async def test_a_connection_that_stops_answering_is_replaced_within_the_turn():
    server = SimulatedCartesia()
    async with calling(cascade(Llm("One two."), server.provider())) as call:
        await call.cue("go").finished()
        server.hang()
        turn = await call.cue("again").finished()
        await call.at(60_000)
    assert (turn.outcome, turn.heard_text) == ("completed", "One two.")
    assert turn.timings.first_played - turn.timings.first_text < 3_000_000
    assert len(server.connections) == 2


async def test_callers_who_do_not_wait_still_show_up_a_dead_connection():
    server = SimulatedCartesia()
    async with server.provider() as tts:
        await spoken(tts, "Hello")
        server.hang()
        for _ in range(2):
            with suppress(TimeoutError, ServiceError):
                await asyncio.wait_for(spoken(tts, "Hello"), 1.5)
        assert await asyncio.wait_for(spoken(tts, "Hello"), 1)


async def test_neither_a_slow_service_nor_an_unanswered_cancel_costs_a_connection_each_time():
    server = SimulatedCartesia([Speech(first_ms=3500)])
    async with server.provider() as tts:
        with pytest.raises(ServiceError, match="stopped answering"):
            await spoken(tts, "Hello")
        for _ in range(3):
            await spoken(tts, "Hello")
            with suppress(TimeoutError):
                await asyncio.wait_for(spoken(tts, "Hello"), 0.05)
            await asyncio.sleep(30)
    assert len(server.connections) == 2
