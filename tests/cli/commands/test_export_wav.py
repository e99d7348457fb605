import asyncio
import io
import stat
import subprocess
import sys
import wave
from array import array
from functools import partial
from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turn_events as e
from orchestrator import Session
from orchestrator.analysis.heard_audio import clips
from orchestrator.testing.clock import run_virtual
from orchestrator.testing.speaker import TapeSpeaker
from orchestrator.testing.voice import voice, voices_in
from tests.cli.timed import audio, run_command, spoken, write_call
from tests.runtime.harness import Llm, cascade


@pytest.fixture
def export(capsys):
    return partial(run_command, capsys, "export")


def channels(file):
    with wave.open(file) as wav:
        assert wav.getparams()[:3] == (2, 2, 24000)
        both = array("h", wav.readframes(wav.getnframes()))
        assert len(both) == 2 * wav.getnframes()
    return both[0::2], both[1::2]


@pytest.fixture
def heard(export, tmp_path):
    def run(source):
        export(source, "--wav", tmp_path / "out.wav")
        return channels(str(tmp_path / "out.wav"))

    return run


def stretches(samples):
    """Each voice as (mark, start, end), in milliseconds."""
    found, at = [], 0
    for level, run in groupby(map(abs, samples)):
        start, at = at, at + len(list(run))
        if level:
            found.append((level - 2000, start / 24, at / 24))
    return found


def test_pauses_clears_drops_and_underruns_are_where_they_were_heard(heard, tmp_path):
    paused = [(0, e.Cue("a")), *spoken(400, 2000, 1), (900, e.TurnComplete())]
    aside = [(1000, e.SpeechStarted()), (1400, e.SpeechEnded())]
    aside += [(1500, e.UserText("mm", end_of_turn=True, verdict="backchannel"))]
    flushed = [(4000, e.Cue("b")), *spoken(4400, 4000, 2), (4705, e.Flush())]
    starved = [(4710, e.Cue("c")), (5500, e.TurnComplete()), *spoken(6000, 200, 3)]
    starved += [*spoken(6900, 200, 3), (7200, e.TurnComplete())]
    user, bot = heard(write_call(tmp_path / "c", paused + aside + flushed + starved))
    assert stretches(bot) == [
        (1, 400, 1000),
        (1, 1500, 2900),
        (2, 4400, 4705),
        (3, 6000, 6200),
        (3, 6900, 7100),
    ]
    assert not any(user)
    assert stat.S_IMODE((tmp_path / "out.wav").stat().st_mode) == 0o600


@settings(max_examples=20)
@given(st.lists(st.integers(1, 3001), min_size=1, max_size=8))
def test_chunks_of_odd_length_join_into_the_same_samples(tmp_path_factory, sizes):
    pcm = bytes(n % 251 for n in range(sum(sizes)))
    cuts = [(sum(sizes[:n]), size) for n, size in enumerate(sizes)]
    timed = [(100, e.AudioChunk(size, 24000), pcm[at : at + size]) for at, size in cuts]
    path = write_call(tmp_path_factory.mktemp("w") / "c", [*timed, (200, e.TurnComplete())])
    assert b"".join(clip.pcm for clip in clips(e.open_session(path))) == pcm[: len(pcm) & ~1]


def test_the_bot_channel_is_what_a_live_speaker_played(heard, tmp_path):
    speaker = TapeSpeaker()

    async def talk():
        bot = cascade(Llm("Reply 1 goes on and on for a good while.", "Reply 2 is short."))
        async with (
            e.open_log(tmp_path / "calls.db", audio=True) as log,
            Session(bot, speaker=speaker, log=log) as session,
        ):
            session.user_said("First")
            await asyncio.sleep(1.23)
            session.user_said("Second")
            await session.idle()

    run_virtual(talk())
    _, bot = heard(tmp_path / "calls.db")
    assert [mark for mark, _ in speaker.voices] == [1, 2]
    assert array("h", filter(None, bot)).tobytes() == speaker.heard


def test_the_microphone_is_resampled_and_keeps_its_gaps(heard, tmp_path):
    def frames(start, rate, jitter):
        pcm = array("h", [8000] * (rate // 50)).tobytes()
        times = (start + 20 * n + jitter * (n % 2 == 0) for n in range(1, 26))
        return [(at, e.MicAudio(len(pcm), rate), pcm) for at in times]

    user, bot = heard(write_call(tmp_path / "c", frames(1000, 16000, 15) + frames(3000, 8000, 0)))
    loud = stretches(2001 * (sample > 4000) for sample in user)
    assert [(round(start), round(end)) for _, start, end in loud] == [(1000, 1500), (3000, 3500)]
    assert not any(bot)


def test_audio_that_was_shed_is_silence(heard, tmp_path):
    timed = [*spoken(100, 200, 1), *audio(150, 200), *spoken(200, 200, 2), (300, e.TurnComplete())]
    assert stretches(heard(write_call(tmp_path / "c", timed))[1]) == [(1, 100, 300), (2, 500, 700)]


def test_it_can_be_piped(tmp_path):
    path = write_call(tmp_path / "c", [*spoken(100, 2000, 1), (700, e.TurnComplete())])
    command = [sys.executable, "-m", "orchestrator", "export", path, "--wav", "-"]
    piped = subprocess.run(command, capture_output=True, check=True).stdout
    assert voices_in(channels(io.BytesIO(piped))[1].tobytes()) == [(1, 2000)]


@pytest.mark.parametrize(
    ("timed", "options", "said"),
    [
        (audio(0, 200), [], "has no stored audio: record with --audio"),
        (spoken(0, 200, 1), ["--raw"], "takes no -o, --raw or --scenario"),
        ([(0, e.AudioChunk(4, 24000), b"ab")], [], "its stored audio is not 4 bytes"),
        ([(50_000_000, e.MicAudio(960, 24000), voice(1, 20))], [], "at most 745 minutes"),
    ],
)
def test_what_cannot_be_written_leaves_the_old_file(export, tmp_path, timed, options, said):
    path, out = write_call(tmp_path / "c", timed), tmp_path / "out.wav"
    out.write_text("old")
    assert said in export(path, "--wav", out, *options, code=2)
    assert sorted(tmp_path.iterdir()) == [path, out]
    assert out.read_text() == "old"
