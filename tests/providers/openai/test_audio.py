import asyncio
import io
import random
import wave
from array import array
from contextlib import aclosing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.errors import ServiceError
from orchestrator.providers.openai.speech import OpenAISpeech
from orchestrator.providers.openai.transcription import OpenAITranscription
from orchestrator.providers.segmenter import Segmenter, Utterance
from orchestrator.testing.openai import SimulatedOpenAI, SpeechReply, Transcript
from orchestrator.testing.servers.http import serve_http
from orchestrator.testing.voice import voice, voices_in
from tests.conftest import captures
from turn_events.inputs import SpeechEnded, SpeechStarted, UserText

RATE = 16_000


def quiet(ms, rate=RATE):
    return bytes(2 * (ms * rate // 1000))


def said(ms, mark=1):
    return voice(mark, ms, RATE)


def noise(ms, level, offset=0):
    draw = random.Random(ms).gauss
    return array("h", [int(draw(offset, level)) for _ in range(ms * RATE // 1000)]).tobytes()


def segmented(*frames, rate=RATE):
    async def feed(segmenter):
        return [found for frame in frames for found in await segmenter.feed(frame)]

    return asyncio.run(feed(Segmenter(rate)))


def spans(pcm, rate=RATE):
    found = segmented(pcm, rate=rate)
    return [(each.start_ms, each.end_ms) for each in found if isinstance(each, Utterance)]


def dribbling(kind, body):
    async def handle(exchange):
        exchange.start(200, kind)
        for at in range(0, len(body), 3):
            exchange.write(body[at : at + 3])
            await asyncio.sleep(0)
        exchange.finish()

    return serve_http(handle)


class Microphone:
    rate = RATE

    def __init__(self, *frames):
        self.frames = frames

    async def __aiter__(self):
        for frame in self.frames:
            yield frame
            await asyncio.sleep(0.5)


async def listen(asr, count, *frames):
    async with aclosing(asr(Microphone(*frames))) as heard:
        return [await anext(heard) for _ in range(count)]


async def test_speech_is_passed_on_as_it_comes():
    server = SimulatedOpenAI(speech=[SpeechReply(speed=1)], mark=len, duration_ms=lambda _: 1000)
    loop = asyncio.get_running_loop()
    async with server.serve() as url:
        tts = OpenAISpeech("m", url=url, voice="v", options={"speed": 1.5})
        pieces = [(loop.time(), piece) async for piece in tts("こんにちは")]
    assert voices_in(b"".join(piece for _, piece in pieces)) == [(5, 1000)]
    assert (pieces[0][0], pieces[-1][0]) == pytest.approx((0.2, 1.1))
    fields = {"model": "m", "voice": "v", "response_format": "pcm", "speed": 1.5}
    assert server.speeches[0].body == {**fields, "input": "こんにちは"}


@pytest.mark.parametrize("pcm", [voice(1, 5), b"\xff\xff" * 20, b"{\0" * 20, b"\1\0\1"])
async def test_pcm_in_odd_pieces_arrives_whole(pcm):
    async with dribbling("application/octet-stream", pcm) as url:
        assert b"".join([piece async for piece in OpenAISpeech("m", url=url)("Hi")]) == pcm


@pytest.mark.parametrize(
    ("kind", "body", "cause"),
    [
        ("application/json", b'{"error":{"message":"No voice"}}', r"JSON \(No voice\)"),
        ("audio/mpeg", bytes(99), "audio/mpeg"),
        ("Text/HTML; charset=utf-8", b"Sign in", "text/html"),
        ("audio/pcm", b"ID3" + bytes(99), "MP3"),
        ("audio/pcm", b"\xff\xf3" + bytes(99), "MP3"),
        ("audio/wav", b"RIFF" + bytes(99), "WAV"),
        ("application/octet-stream", b'{"detail": "busy"}', "JSON"),
        ("application/octet-stream", b"\n<!DOCTYPE html>", "HTML"),
        ("audio/pcm", b"", "no audio"),
    ],
    ids=range(9),
)
async def test_what_is_not_pcm_is_never_played(kind, body, cause):
    async with dribbling(kind, body) as url:
        with pytest.raises(ServiceError, match=f"the server sent {cause}$") as raised:
            await anext(OpenAISpeech("m", url=url)("Hi"))
    assert raised.value.failure == ("malformed" if body else "no_audio")


@pytest.mark.parametrize("rate", [8000, 16_000, 24_000, 44_100, 48_000])
def test_a_short_pause_stays_inside_an_utterance_and_a_click_is_none(rate):
    lengths = [(1000, 40), (960, 400), (300, 300), (600, 100), (500, 0)]
    pcm = b"".join(quiet(gap, rate) + voice(1, sound, rate) for gap, sound in lengths)
    assert spans(pcm, rate) == [(2000, 3000), (3600, 3700)]


def test_quiet_speech_is_heard_and_steady_noise_is_not():
    assert spans(noise(500, 30) + noise(400, 500) + noise(600, 30)) == [(500, 900)]
    assert spans(noise(3000, 600) + said(400) + noise(600, 600)) == [(3000, 3400)]
    assert spans(quiet(100) + noise(1000, 30, offset=5000) + quiet(600)) == []


def test_noise_that_sets_in_is_soon_taken_for_noise():
    assert spans(quiet(1000) + noise(6000, 600)) == [(1000, 2980)]


def test_endless_speech_is_cut_with_nothing_lost():
    found = segmented(said(40_000) + quiet(500))
    assert [voices_in(each.pcm, RATE) for each in found[1::2]] == [[(1, 30_000)], [(1, 10_000)]]


@given(st.integers(7, 5000))
def test_cuts_do_not_depend_on_the_frames(size):
    pcm = quiet(400) + said(200) + quiet(600)
    found = segmented(*(pcm[at : at + size] for at in range(0, len(pcm), size)))
    assert found == [SpeechStarted(), Utterance(quiet(300) + said(200) + quiet(500), 400, 600)]


async def test_speech_is_detected_during_an_upload_and_finals_keep_their_order():
    replies = [Transcript(" One. ", first_ms=3000), Transcript("", streamed=True)]
    server = SimulatedOpenAI(transcripts=replies)
    async with server.serve() as url:
        asr = OpenAITranscription("m", url=url, language="ja")
        frames = quiet(1000), said(400), quiet(600), b"", said(200, mark=2), b""
        assert await listen(asr, 6, *frames) == [
            SpeechStarted(),
            SpeechEnded(1400),
            SpeechStarted(),
            SpeechEnded(2200),
            UserText("One.", audio_ms=1000),
            UserText("", audio_ms=2000),
        ]
    form = server.uploads[0].body
    with wave.open(io.BytesIO(form.pop("file"))) as wav:
        assert wav.getparams()[:3] == (1, 2, RATE)
        assert wav.readframes(RATE * 9) == quiet(300) + said(400) + quiet(500)
    assert form == {"model": "m", "response_format": "json", "language": "ja"}


@pytest.mark.parametrize("path", captures("chat/openai/transcription-*.sse"))
async def test_a_captured_streamed_transcript(path):
    async with dribbling("text/event-stream", path.read_bytes()) as url:
        heard = await listen(OpenAITranscription("m", url=url), 3, said(200), b"")
    text = "Ruby is a programming language designed for developer happiness."
    assert heard[2] == UserText(text, audio_ms=0)


async def test_a_transcript_that_breaks_off_is_a_failure():
    body = b'data: {"type":"transcript.text.delta","delta":"Do"}\n\n'
    async with dribbling("text/event-stream", body) as url:
        with pytest.raises(ServiceError, match="no finished transcript"):
            await listen(OpenAITranscription("m", url=url), 3, said(200), b"")


@pytest.mark.parametrize(
    ("reply", "utterances", "message"),
    [
        (Transcript(status=500, error="No GPU"), 1, "HTTP 500: No GPU"),
        (Transcript(first_ms=60_000), 1, "no transcript within 20 s"),
        (Transcript(), 40, "over 32 utterances are waiting"),
    ],
)
async def test_an_upload_that_fails_or_falls_behind_raises(reply, utterances, message):
    async with SimulatedOpenAI(transcripts=[reply]).serve() as url:
        with pytest.raises(ServiceError, match=message):
            speech = (said(100) + quiet(500)) * utterances
            await listen(OpenAITranscription("m", url=url), 999, speech)


async def test_cancelling_the_asr_abandons_its_upload():
    server = SimulatedOpenAI(transcripts=[Transcript(first_ms=5000)])
    async with server.serve() as url:
        asr = OpenAITranscription("gpt-transcribe", url=url, language="en")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(listen(asr, 3, said(200), b""), 2)
        await asyncio.sleep(0.1)
    assert server.uploads[0].abandoned
    assert server.uploads[0].body["languages[]"] == "en"
