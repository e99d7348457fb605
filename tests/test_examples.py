import asyncio
import os
import runpy
import sys
from datetime import date
from pathlib import Path

import pytest
from twilio.request_validator import RequestValidator

from orchestrator import Bot, Session, open_session
from orchestrator.analysis.summary import summarize
from orchestrator.providers.cartesia import Cartesia
from orchestrator.providers.deepgram import Deepgram
from orchestrator.testing.cartesia import SimulatedCartesia, Speech
from orchestrator.testing.deepgram import SimulatedDeepgram
from orchestrator.testing.gemini import Reply, SimulatedGemini
from orchestrator.testing.memory_log import MemoryLog
from orchestrator.testing.openai import ChatReply, SimulatedOpenAI
from orchestrator.testing.twilio import SimulatedTwilio
from orchestrator.testing.voice import voice, voices_in
from orchestrator.transports.wav import read_wav
from tests.providers.microphone import quiet, sound, speak
from tests.runtime.harness import assert_sound, calling

COMMENTATOR = str(Path(__file__).parents[1] / "examples" / "commentator.py")
PHONE = str(Path(__file__).parents[1] / "examples" / "phone.py")
RESERVATION = str(Path(__file__).parents[1] / "examples" / "reservation.py")


def video(folder, **seconds):
    for scene, count in seconds.items():
        (folder / scene).mkdir()
        for second in range(count):
            (folder / scene / f"{second:03}.jpg").write_bytes(f"{scene} {second}".encode())
    return sorted(folder.glob("*/*.jpg"))


async def test_the_commentator_drops_a_scene_that_is_over(tmp_path):
    server = SimulatedGemini([Reply(audio_ms=2000), Reply(audio_ms=9000), Reply(audio_ms=1500)])
    async with calling(Bot(realtime=server.provider())) as call:
        await runpy.run_path(COMMENTATOR)["commentate"](call, video(tmp_path, attack=7, goal=2))
    assert call.outcomes == ["completed", "flushed", "completed"]
    first, cut, last = call.voices
    assert (first, cut[0], last) == ((1, 2000), 2, (3, 1500))
    assert cut[1] < 4000
    assert len(server.images) == 9
    assert server.cues[-1].text == "A new scene begins: goal. Describe it."
    assert [cue.picture for cue in server.cues] == [b"attack 0", b"attack 3", b"goal 0"]


def test_the_commentator_writes_what_was_heard(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GEMINI_API_KEY", "key")
    video(tmp_path, goal=1)

    async def run():
        reply = Reply("Goal!", audio_ms=1000, first_audio_ms=0)
        server = SimulatedGemini([reply], api_key="key")
        async with server.serve() as url:
            monkeypatch.setattr("orchestrator.providers.gemini.Gemini.default_url", url)
            await runpy.run_path(COMMENTATOR)["main"](tmp_path, tmp_path / "commentary.wav")
        assert server.cues[0].picture == b"goal 0"

    asyncio.run(run())
    assert capsys.readouterr().out == "Goal!\n"
    assert voices_in(read_wav(tmp_path / "commentary.wav").pcm) == [(1, 1000)]


def test_the_commentator_says_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [COMMENTATOR, str(tmp_path)])
    with pytest.raises(SystemExit, match="has no frames"):
        runpy.run_path(COMMENTATOR, run_name="__main__")


@pytest.mark.parametrize(
    ("answer", "booked"),
    [
        ("はい、お願いします。", [("田中", date(2031, 3, 5), 19, 4)]),
        ("はい、でも5名に変えてください。", []),
        ("いいえ。", []),
    ],
    ids=["yes", "correction", "no"],
)
async def test_a_table_is_booked_only_after_a_plain_yes(answer, booked, monkeypatch):
    wanted = {"name": "田中", "day": "2031-03-05", "hour": 19, "people": 4}
    llm = SimulatedOpenAI([ChatReply("", tools=[("reserve", wanted)]), ChatReply("承知しました。")])
    asr = SimulatedDeepgram(["田中です。三月五日の夜七時に四名でお願いします。", answer])
    tts = SimulatedCartesia([Speech(word_ms=120)])
    for name in ("DEEPGRAM_API_KEY", "OPENAI_API_KEY", "CARTESIA_API_KEY", "CARTESIA_VOICE"):
        monkeypatch.setenv(name, "simulated")
    async with asr.serve() as asr_url, llm.serve() as llm_url, tts.serve() as tts_url:
        monkeypatch.setattr(Deepgram, "default_url", asr_url)
        monkeypatch.setattr(Cartesia, "default_url", tts_url)
        monkeypatch.setattr("orchestrator.providers.openai.endpoint.DEFAULT_URL", llm_url)
        example = runpy.run_path(RESERVATION)
        log = MemoryLog()
        async with Session(example["bot"], log=log) as call:
            await speak(call, sound(3000), quiet(6000))
            assert example["bookings"] == {}
            await speak(call, sound(1000), quiet(4000))
    assert_sound(log.calls[call.id])
    assert list(example["bookings"].values()) == booked
    assert [said.text for said in call.history if said.text and said.role != "tool"] == [
        asr.heard[0],
        "田中様、3月5日の19時に、4名で予約してよろしいですか？",
        answer,
        "承知しました。",
    ]


def test_the_phone_bot_finishes_an_open_call_after_sigterm(tmp_path):
    asr = SimulatedDeepgram(["Are you open today?"], api_key="key")
    llm = SimulatedOpenAI([ChatReply("We are.")], api_key="key")
    tts = SimulatedCartesia([Speech(word_ms=100)], api_key="key")
    public = "https://voice.example.test"

    async def call(process):
        url = (await process.stdout.readline()).split()[-1].decode()
        twilio = SimulatedTwilio(url, public, RequestValidator("key").compute_signature)
        async with twilio.dial() as phone:
            phone.speak(voice(1, 600, 8000))
            process.terminate()
            while len(phone.heard) < 200 * 16:
                await asyncio.sleep(0.05)
        assert await process.wait() == 0

    async def run():
        async with asr.serve() as asr_url, llm.serve() as llm_url, tts.serve() as tts_url:
            keys = ("DEEPGRAM_API_KEY", "OPENAI_API_KEY", "CARTESIA_API_KEY", "TWILIO_AUTH_TOKEN")
            env = os.environ | dict.fromkeys(keys, "key") | {"CARTESIA_VOICE": "any"}
            env |= {"DEEPGRAM_URL": asr_url, "OPENAI_BASE_URL": llm_url, "CARTESIA_URL": tts_url}
            env |= {"PUBLIC_URL": public, "HOST": "127.0.0.1", "PORT": "0"}
            process = await asyncio.create_subprocess_exec(
                sys.executable, PHONE, cwd=tmp_path, env=env, stdout=asyncio.subprocess.PIPE
            )
            try:
                await asyncio.wait_for(call(process), 60)
            finally:
                if process.returncode is None:
                    process.kill()

    asyncio.run(run())
    stored = open_session(tmp_path / "calls.db")
    assert_sound(stored)
    assert stored.start.sample_rate == 8000
    assert [turn.text for turn in summarize(stored).turns.values()][-1] == "We are."
