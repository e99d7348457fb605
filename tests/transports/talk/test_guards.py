"""Who is let in, and what a client that misbehaves can cost."""

import asyncio
import json
import logging
import socket as sockets
from contextlib import suppress

import httpx2
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from websockets.exceptions import ConnectionClosed, InvalidStatus

from orchestrator import ConfigError, open_log
from orchestrator.analysis.summary import summarize
from orchestrator.transports.calls import line
from orchestrator.transports.talk.app import talk_app
from tests.transports.talk.bots import STORY, scripted
from tests.transports.talk.serving import TOKEN, closed, dial, on_loopback, on_page, serving

PUBLIC = "https://voice.example.test"


async def get(url, **headers):
    async with httpx2.AsyncClient(trust_env=False) as client:
        return await client.get(url, headers=headers)


def dial_as(url, host, origin):
    """The connection goes to `url` whatever Host it names."""
    connection = sockets.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
    return dial(f"http://{host}", origin=origin, sock=connection)


@pytest.mark.parametrize("token", ["wrong", TOKEN[:-1], TOKEN + "x", ""])
async def test_a_bad_token_starts_no_call(token):
    async with serving(scripted()) as (url, log), dial(url, token) as socket:
        assert await closed(socket) == "token"
    assert not log.calls


@pytest.mark.parametrize(
    ("host", "origin", "welcome"),
    [
        ("localhost:9", "http://localhost:9", True),
        ("voice.example.test", PUBLIC, True),
        ("127.0.0.1:9", PUBLIC, True),
        ("localhost:9", "http://localhost:10", False),
        ("localhost:9", "https://other.example.test", False),
        ("localhost:9", "null", False),
        ("localhost:9", None, False),
        ("voice.example.test", "http://voice.example.test", False),
        ("other.example.test", "http://other.example.test", False),
        ("other.example.test", PUBLIC, False),
        ("localhost.example.test", "http://localhost.example.test", False),
    ],
)
async def test_host_and_origin(host, origin, welcome):
    async with serving(scripted(), public_url="HTTPS://Voice.example.test:443/") as (url, log):
        with suppress(InvalidStatus):
            async with dial_as(url, host, origin) as socket:
                await socket.recv()
    assert len(log.calls) == welcome


async def test_the_page_is_locked_down_and_only_its_own_files_are_served():
    async with serving(scripted()) as (url, _):
        page = await get(url)
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert "unsafe" not in page.headers["content-security-policy"]
        assert page.headers["referrer-policy"] == "no-referrer"
        assert TOKEN not in page.text
        assert (await get(url, host="other.example.test")).status_code == 421
        assert (
            (await get(f"{url}/worklet.js")).headers["content-type"].startswith("text/javascript")
        )
        for path in ("app.py", "%2e%2e/app.py", "call"):
            assert (await get(f"{url}/{path}")).status_code == 404


@pytest.mark.parametrize(("audio", "kept"), [(None, "nothing"), (False, "words"), (True, "audio")])
def test_the_page_says_what_is_recorded(audio, kept, tmp_path):
    async def fetch():
        async with (
            open_log(tmp_path / "calls.db", audio=bool(audio)) as log,
            serving(scripted(), log=None if audio is None else log) as (url, _),
        ):
            return (await get(url)).text

    assert f'data-kept="{kept}"' in asyncio.run(fetch())


async def test_the_token_stays_out_of_logs(caplog):
    caplog.set_level(logging.INFO)
    async with serving(scripted()) as (url, log), on_page(url) as page:
        pass
    assert "WebSocket /call" in caplog.text
    assert TOKEN not in caplog.text + str(log.calls[page.session].events)


async def test_it_can_be_mounted_in_another_application():
    app = Starlette(routes=[Mount("/help/voice", talk_app(scripted(), token=TOKEN))])
    async with on_loopback(app) as url, on_page(f"{url}/help/voice") as page:
        assert (await get(f"{url}/help/voice/page.js")).status_code == 200
        await page.send("typed", text="Hello.")
        await page.until("finished", outcome="completed")


@pytest.mark.parametrize(
    "options",
    [
        {"token": "short"},
        {"token": "a token with spaces in it"},
        {"public_url": "http://voice.example.test"},
        {"public_url": "https://user:hunter2@voice.example.test"},
        {"public_url": "https://voice.example.test/?key=hunter2"},
        {"public_url": "https://voice.example.test:99999"},
    ],
)
def test_bad_settings_are_refused_without_being_quoted(options):
    with pytest.raises(ConfigError) as refusal:
        talk_app(scripted(), **{"token": TOKEN, **options})
    assert next(iter(options.values())) not in str(refusal.value)


async def test_calls_are_bounded_and_a_place_comes_free():
    async with serving(scripted(), max_calls=1) as (url, log):
        async with on_page(url), dial(url) as second:
            assert await closed(second) == "busy"
        await asyncio.sleep(0.1)
        async with on_page(url):
            assert len(log.calls) == 2


def sends(frame, times=1):
    async def misbehave(socket):
        with suppress(ConnectionClosed):
            for _ in range(times):
                await socket.send(frame)
        return await closed(socket)

    return misbehave


async def pings(socket):
    socket.transport.write(b"\x89\x80\0\0\0\0" * 20_000)
    return await closed(socket)


async def endless_fragments(socket):
    socket.transport.write(b"\x02\x80\0\0\0\0" + b"\x00\x80\0\0\0\0" * 20_000)
    return await closed(socket)


async def oversized(socket):
    await sends(bytes(line.MAX_FRAME_BYTES + 2))(socket)
    return socket.close_code


async def vanishes(socket):
    socket.transport.abort()
    return ""


async def stops_reading(socket):
    socket.transport.pause_reading()
    await asyncio.sleep(line.MAX_SILENT_S + 1)
    socket.transport.resume_reading()
    return await closed(socket)


def message(kind, **fields):
    return json.dumps({"type": kind, **fields})


@pytest.mark.parametrize(
    ("misbehave", "answer"),
    [
        (sends("not JSON"), "malformed"),
        (sends('{"type":"alive","x":' + "[" * 30_000), "malformed"),
        (sends(message("reboot")), "malformed"),
        (sends(message("typed", text="\ud800")), "malformed"),
        (sends(message("typed", text="x" * 4001)), "malformed"),
        (sends(message("played", stretch=0, bytes=-2)), "malformed"),
        (sends(message("microphone", rate=1)), "malformed"),
        (sends(b"odd"), "malformed"),
        (oversized, 1009),
        (sends(bytes(32_000), 30), "flood"),
        (sends(message("typed", text="Hello?"), 50), "flood"),
        (sends(message("played", stretch=0, bytes=0), 2000), "flood"),
        (pings, ""),
        (endless_fragments, ""),
        (vanishes, ""),
        (stops_reading, "silent"),
    ],
)
async def test_a_client_that_misbehaves_costs_only_its_own_call(misbehave, answer, caplog):
    async with serving(scripted()) as (url, log), on_page(url) as good, dial(url) as bad:
        session = json.loads(await bad.recv())["session"]
        await good.send("typed", text="ferry")
        await bad.send(message("typed", text="ferry"))
        await asyncio.sleep(0.5)
        assert await misbehave(bad) == answer
        await good.until("finished", outcome="completed", heard=STORY)
        assert sum(ms for _, ms in good.speaker.voices) == len(STORY.split()) * 300
        assert summarize(log.calls[session]).ended
    assert not [it for it in caplog.records if it.levelno >= logging.ERROR]


async def test_a_client_that_lies_cannot_have_heard_faster_than_real_time():
    async with serving(scripted()) as (url, log), dial(url, max_queue=None) as socket:
        await socket.send(message("typed", text="ferry"))
        for _ in range(10):
            await asyncio.sleep(0.1)
            await socket.send(message("played", stretch=0, bytes=10**15))
    [turn] = summarize(*log.calls.values()).turns.values()
    assert 900 < turn.audio_played_ms <= 1000


@pytest.mark.parametrize("text_chars", [100_000, 900_000])
async def test_what_a_client_leaves_unread_is_bounded(text_chars):
    async def chatter(session):
        for _ in range(30_000_000 // text_chars):
            session.user_said("word " * (text_chars // 5))
            await asyncio.sleep(0.01)

    async with serving(scripted(), on_call=chatter, log=None, max_calls=1) as (url, _):
        async with dial(url, close_timeout=0) as socket:
            socket.transport.pause_reading()
            await asyncio.sleep(15)
            socket.transport.resume_reading()
            await closed(socket)
        assert socket.close_code == 1006
        async with dial(url) as socket:
            assert "ready" in await socket.recv()
            socket.transport.abort()


async def test_frames_that_the_application_has_not_read_stay_in_the_network():
    reading, sizes = asyncio.Event(), []

    async def app(scope, receive, send):
        await receive()
        await send({"type": "websocket.accept"})
        await reading.wait()
        while data := (await receive()).get("bytes"):
            sizes.append(len(data))

    async def send_all():
        for _ in range(1000):
            await socket.send(bytes(30_000))

    async with on_loopback(app) as url, dial(url) as socket:
        sending = asyncio.create_task(send_all())
        await asyncio.sleep(5)
        assert not sending.done()
        reading.set()
        await sending
        await asyncio.sleep(1)
    assert sizes == [30_000] * 1000
