"""The user's audio is placed when it was spoken, however its frames were delayed on the way."""

import asyncio
from array import array
from base64 import b64encode
from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.routing import Mount, Router

from orchestrator import Bot, Session, open_log, open_session
from orchestrator.analysis.heard_audio import clips
from orchestrator.testing.clock import run_virtual
from orchestrator.testing.twilio import PhoneCall, SimulatedTwilio
from orchestrator.testing.voice import voice
from orchestrator.transports.twilio import twilio_app
from orchestrator.transports.twilio.stream import audioop
from tests.cli.commands.test_export_wav import channels
from tests.cli.timed import run_command
from tests.transports.talk.bots import scripted
from tests.transports.talk.serving import on_loopback, on_page, serving
from tests.transports.twilio.test_twilio import KEY, PUBLIC, SIGN

WORDS = [(1000, 1300), (2200, 2500), (6000, 6300)]
"""When the user speaks, in ms. The second word is said during the stall."""
FRAME_ENDS = range(20, 7001, 20)


def stalled(start, ms, speed=None):
    """When a frame arrives, given its end. The backlog comes at once, or at `speed` × real time."""
    return lambda end: max(end, start + ms + (end - start) / (speed or 1e9)) if end > start else end


async def send_frames(send, rate, arrives):
    began = asyncio.get_running_loop().time()
    for end in FRAME_ENDS:
        if (at := arrives(end)) is not None:
            await asyncio.sleep(max(0, began + at / 1000 - asyncio.get_running_loop().time()))
            spoken = any(first < end <= last for first, last in WORDS)
            await send(voice(1, 20, rate) if spoken else bytes(rate // 25))


def record(db, arrives):
    async def call():
        async def hear(pcm):
            session.hear(pcm)

        async with open_log(db, audio=True) as log, Session(Bot(), log=log) as session:
            await send_frames(hear, 16_000, arrives)

    run_virtual(call())
    return db


def sounds(samples, rate):
    """The start and end of each sound, in ms."""
    step = rate // 200
    loud = (max(map(abs, samples[at : at + step])) > 1000 for at in range(0, len(samples), step))
    runs = [(is_loud, 5 * len(list(run))) for is_loud, run in groupby(loud)]
    starts = [sum(ms for _, ms in runs[:n]) for n in range(len(runs))]
    return [(at, at + ms) for at, (is_loud, ms) in zip(starts, runs, strict=True) if is_loud]


def placed(db):
    samples = array("h")
    for clip in clips(open_session(db)):
        assert clip.at >= len(samples)
        samples.frombytes(bytes(2 * (clip.at - len(samples))) + clip.pcm)
    return sounds(samples, 16_000)


def near(words, ms):
    return [pytest.approx(word, abs=ms) for word in words]


@pytest.mark.parametrize("speed", [None, 4, 1.25])
def test_frames_that_were_held_up_keep_their_place(tmp_path, speed):
    assert placed(record(tmp_path / "c.db", stalled(2000, 800, speed))) == WORDS


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 6000), st.integers(1, 3000)), min_size=1, max_size=4))
def test_no_mix_of_stalls_moves_a_word(tmp_path_factory, stalls):
    def arrives(end):  # The last frame is on time, or nothing could tell a stall from a gap.
        return min(7000, max(stalled(*stall)(end) for stall in stalls))

    assert placed(record(tmp_path_factory.mktemp("m") / "c.db", arrives)) == WORDS


def test_frames_that_were_lost_leave_a_gap_though_those_after_them_were_held_up(tmp_path):
    def arrives(end):
        return None if 1500 < end <= 2000 else stalled(1500, 1300)(end)

    assert placed(record(tmp_path / "c.db", arrives)) == WORDS


def test_a_backlog_from_before_the_call_began_does_not_delay_the_rest(tmp_path):
    db = record(tmp_path / "c.db", lambda end: max(0, end - 800))
    assert placed(db) == near([(start - 800, end - 800) for start, end in WORDS], 100)


def test_speech_that_comes_faster_than_it_could_be_spoken_is_all_kept(tmp_path):
    assert sum(end - start for start, end in placed(record(tmp_path / "c.db", lambda _: 0))) == 900


async def by_phone(log):
    class Caller(PhoneCall):
        async def _talk(self):
            await send_frames(self._send_frame, 8000, stalled(2000, 800))

        async def _send_frame(self, pcm):
            payload = b64encode(audioop.lin2ulaw(pcm, 2)).decode()
            await self.send("media", {"track": "inbound", "payload": payload})

    app = twilio_app(scripted(), auth_token=KEY, public_url=PUBLIC, log=log)
    async with (
        on_loopback(Router([Mount("/phone", app)])) as url,
        SimulatedTwilio(f"{url}/phone", PUBLIC, SIGN).dial(Caller),
    ):
        await asyncio.sleep(7.1)


async def by_browser(log):
    async with serving(scripted(), log=log) as (url, _), on_page(url) as page:
        await send_frames(page.socket.send, 16_000, stalled(2000, 800))


@pytest.mark.parametrize("call", [by_phone, by_browser])
def test_a_stall_on_the_way_from_a_caller_does_not_move_them_in_the_wav(call, capsys, tmp_path):
    async def logged():
        async with open_log(tmp_path / "c.db", audio=True) as log:
            await call(log)

    run_virtual(logged())
    run_command(capsys, "export", tmp_path / "c.db", "--wav", tmp_path / "c.wav")
    assert sounds(channels(str(tmp_path / "c.wav"))[0], 24_000) == near(WORDS, 20)
