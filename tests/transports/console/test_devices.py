"""Choosing, opening and losing devices, with a stand-in for sounddevice."""

import asyncio
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import pytest

from orchestrator import Bot, ConfigError, ServiceError, Session
from orchestrator.testing import ScriptedLlm, ScriptedTts, voice
from orchestrator.transports import DeviceSpeaker, feed_microphone
from orchestrator.transports.console.devices import AudioDevice, choose
from orchestrator.transports.console.microphone import framer

NAMES = ["USB", "USB Headset", "HDMI 1", "HDMI 2"]
SPEAKERS = [AudioDevice(n, it, "speaker", 48_000, n == 2) for n, it in enumerate(NAMES)]


class PortAudioError(Exception):
    pass


@pytest.fixture
def streams(monkeypatch):
    """Those that are open on a card that has only 48 kHz, and that calls back only when told."""
    opened = []

    class Stream:
        latency = 0.0

        def __init__(self, samplerate, callback, finished_callback, **_):
            if samplerate != 48_000:
                raise PortAudioError("Invalid sample rate")
            self._callback, self.unplug = callback, finished_callback

        def start(self):
            opened.append(self)

        def close(self):
            opened.remove(self)
            self.unplug()

        def transfer(self, buffer):
            no_clock = SimpleNamespace(currentTime=0, outputBufferDacTime=0)
            self._callback(memoryview(buffer), len(buffer) // 2, no_clock, None)
            return buffer

    card = {"index": 0, "name": "Card", "default_samplerate": 48_000.0}
    module = SimpleNamespace(
        __spec__=ModuleSpec("sounddevice", None),
        PortAudioError=PortAudioError,
        RawInputStream=Stream,
        RawOutputStream=Stream,
        default=SimpleNamespace(device={"input": 0, "output": 0}),
        query_devices=lambda: [card | {"max_input_channels": 1, "max_output_channels": 2}],
    )
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    return opened


@pytest.mark.parametrize(
    ("choice", "index"), [(None, 2), (0, 0), ("3", 3), ("usb", 0), (" headset", 1)]
)
def test_a_device_is_chosen_by_index_or_name(choice, index):
    assert choose(SPEAKERS, "speaker", choice).index == index


@pytest.mark.parametrize(
    ("role", "choice", "error"),
    [
        ("speaker", "hdmi", r'more than one speaker matches "hdmi"; choose from 2 \(HDMI 1\), 3 '),
        ("speaker", 9, r'no speaker matches "9"; choose from 0 \(USB\)'),
        ("speaker", "", "no speaker matches"),
        ("microphone", None, "this computer has no microphone"),
    ],
)
def test_a_wrong_choice_is_told_what_there_is(role, choice, error):
    with pytest.raises(ConfigError, match=error):
        choose(SPEAKERS, role, choice)


async def test_a_speaker_falls_back_to_the_devices_rate(streams):
    async with DeviceSpeaker() as speaker:
        speaker.play(voice(1, 100))
        assert any(streams[0].transfer(bytearray(96 * 40)))
        speaker.clear()
        assert speaker.position() == 48 * 40
    assert streams == []


async def test_a_lost_speaker_fails_the_turn_and_is_raised_on_leaving(streams):
    bot = Bot(llm=ScriptedLlm(), tts=ScriptedTts())
    with pytest.raises(ServiceError, match='the speaker "Card" was unplugged'):
        async with Session(bot, speaker=DeviceSpeaker()) as session:
            streams[0].unplug()
            turn = await session.say("Hello").finished()
    assert (turn.outcome, turn.audio_played_ms) == ("failed", 0)


async def test_a_microphone_is_resampled_and_ends_with_its_session(streams):
    frames = []

    async def asr(microphone):
        microphone.pipe(frames.append)
        yield await asyncio.Event().wait()

    async with Session(Bot(asr=asr, llm=ScriptedLlm(), vad=False)) as session:
        feed = asyncio.create_task(feed_microphone(session))
        await asyncio.sleep(0.1)
        for _ in range(10):
            streams[0].transfer(voice(1, 7, 48_000))
        await asyncio.sleep(0.1)
    await feed
    assert [len(it) for it in frames] == [640] * 3 and streams == []


async def test_half_duplex_hears_silence_while_the_bot_speaks_and_just_after(streams):
    heard = []

    async def asr(microphone):
        microphone.pipe(lambda frame: heard.append(any(frame)))
        yield await asyncio.Event().wait()

    async with Session(Bot(asr=asr, llm=ScriptedLlm(), tts=ScriptedTts(), vad=False)) as session:
        feed = asyncio.create_task(feed_microphone(session, half_duplex=True))
        session.say("Two words")
        for _ in range(75):
            await asyncio.sleep(0.02)
            streams[0].transfer(voice(1, 20, 48_000))
    await feed
    assert heard[0] and heard[-1]
    assert heard.count(False) * 20 == pytest.approx(600 + 300, abs=40)


async def test_a_microphone_that_calls_back_no_more_is_lost(streams):
    async with Session(Bot(llm=ScriptedLlm())) as session:
        with pytest.raises(ServiceError, match='the microphone "Card" was unplugged'):
            await feed_microphone(session)
    assert streams == []


@pytest.mark.parametrize(("first", "warnings"), [(b"\0\0", 1), (b"\1\0", 0)])
def test_a_microphone_that_never_gave_a_sound_is_warned_of_once(first, warnings, caplog):
    framer(16_000, lambda _: None)(first + bytes(32_000 * 20))
    assert caplog.text.count("only silence") == warnings


def test_the_devices_are_listed(streams, cli):
    assert cli("talk", "--devices").out == (
        "microphone   0  Card (default)\nspeaker      0  Card (default)\n"
    )


def test_a_wrong_device_is_refused_before_a_log_is_made(streams, cli, tmp_path):
    bot = "tests.transports.console.programs:bot"
    code, _, err = cli("talk", bot, "--console", "--speaker", "usb")
    assert (code, list(tmp_path.iterdir())) == (2, [])
    assert 'no speaker matches "usb"; choose from 0 (Card)' in err


def test_a_missing_library_or_extra_is_named(cli, tmp_path, monkeypatch):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    assert "apt install libportaudio2" in cli("talk", "--devices").err
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    assert cli("talk", "--console").err.endswith('pip install ".[console,local]"\n')
