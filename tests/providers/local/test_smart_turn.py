"""Smart Turn, with the copy of its model that comes in the pipecat-ai wheel."""

import asyncio
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from orchestrator import ConfigError, Pause
from orchestrator.botfile import load_bot
from orchestrator.providers import Piper, SmartTurn

SENTENCES = [
    "Could you tell me when the last train to the airport leaves?",
    "I need to move my appointment to the following week.",
    "We ordered two lamps and only one of them has arrived.",
    "Is there somewhere to park near the hotel?",
    "Please send the invoice to my office.",
    "My card was charged twice for the same ticket.",
    "I would like to speak to someone about my bill.",
    "That is everything for today, thank you.",
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smart-turn")
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*pip, "--dest", folder, "pipecat-ai==1.15.0"], check=True)
    with ZipFile(next(folder.glob("*.whl"))) as wheel:
        name = next(it for it in wheel.namelist() if "smart-turn-v3" in it)
        return Path(wheel.extract(name, folder))


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("orchestrator.runtime.extras.find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=r'pip install ".\[smart-turn\]"'):
        SmartTurn()


def test_trust_is_a_share():
    with pytest.raises(ConfigError, match="trust must be from 0 to 1"):
        SmartTurn(trust=40)


@pytest.mark.full
@pytest.mark.parametrize("rate", [8000, 16_000])
def test_whole_sentences_sound_more_finished_than_their_beginnings(model, rate):
    """On average, since the model errs on single sentences."""
    import numpy as np
    import onnxruntime

    detect, quiet = SmartTurn(str(model)), bytes(rate // 2)
    onnxruntime.set_seed(0)  # The voice draws noise.
    tts = Piper("en_US-john-medium", sample_rate=rate)

    async def speak(text):
        return b"".join([piece async for piece in tts(text) if isinstance(piece, bytes)])

    sounds = [np.frombuffer(asyncio.run(speak(text)), np.int16) for text in SENTENCES]

    def estimates(share):
        heard = (sound[: int(len(sound) * share)].tobytes() + quiet for sound in sounds)
        return [detect(Pause(audio=audio, rate=rate)) for audio in heard]

    cut, whole = estimates(0.2) + estimates(0.35) + estimates(0.5), estimates(1)
    assert all(0.3 <= it <= 0.7 for it in cut + whole)
    assert np.mean(cut) + 0.03 < np.mean(whole)


@pytest.mark.full
def test_a_bot_file_names_a_folder(model, tmp_path):
    (tmp_path / "bot.toml").write_text(
        '[llm]\nprovider = "openai"\nmodel = "m"\nurl = "http://127.0.0.1/v1"\n'
        f'[turn_detector]\nprovider = "smart_turn"\nmodel = "{model.parent}"\ntrust = 0.2'
    )
    detect = load_bot(str(tmp_path / "bot.toml")).turn_detector
    for seconds in (0.02, 20):
        assert 0.4 <= detect(Pause(audio=bytes(int(seconds * 96_000)), rate=48_000)) <= 0.6


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("empty", "must hold smart-turn"),
        ("missing.onnx", "no such file"),
        ("broken.onnx", "cannot be loaded as a Smart Turn model"),
    ],
)
def test_a_bad_model_is_named(name, message, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "broken.onnx").write_text("not a model")
    with pytest.raises(ConfigError, match=message):
        SmartTurn(str(tmp_path / name))
