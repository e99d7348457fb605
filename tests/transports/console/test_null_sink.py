"""Real PortAudio, on PulseAudio's null sinks, in real time."""

import json
import signal
import sys

import pytest

from orchestrator import open_session
from orchestrator.testing import assert_sound, voices_in
from tests.transports.console import programs
from tests.transports.console.pulse import private_pulse
from turn_events import MicAudio, SessionEnded, SpeechStarted, TurnEnded

pytestmark = pytest.mark.full


@pytest.fixture
def pulse():
    with private_pulse() as pulse:
        yield pulse


@pytest.fixture
def talk(pulse, tmp_path):
    def start(bot, *options):
        command = ("-m", "orchestrator", "talk", f"{programs.__file__}:{bot}", "--console")
        process = pulse.python(*command, *options, cwd=tmp_path)
        assert "Ctrl+C stops" in process.stderr.readline()
        process.stdin.write("Hello\n")
        process.stdin.flush()
        assert process.stdout.readline() == "You: Hello\n"
        return process

    return start


def logged(folder, kind):
    call = open_session(folder / "calls.db")
    assert_sound(call)
    return [event for block in call.blocks() for event in block if isinstance(event, kind)]


def test_the_position_is_what_the_sink_got(pulse):
    stop = pulse.record()
    out, err = pulse.python(programs.__file__, "play_and_clear").communicate(timeout=30)
    assert out, err
    elapsed, before, cleared, end = json.loads(out)
    assert voices_in(stop()) == [(1, pytest.approx(cleared)), (2, 200)]
    assert end == pytest.approx(cleared + 200)
    assert 20 < elapsed - before < 150
    assert 0 < cleared - before < 80


def test_speaking_cuts_a_reply_and_ctrl_c_completes_the_log(pulse, talk, tmp_path):
    stop = pulse.record()
    process = talk("bot")
    assert process.stdout.read(10) == "Bot: Reply"
    pulse.speak(programs.speech())
    shown = ""
    while not shown.endswith("Bot: At 2.\n"):
        shown += process.stdout.readline() or pytest.fail(shown)
    process.send_signal(signal.SIGINT)
    assert (process.wait(10), process.stderr.read()) == (0, "")
    assert "You: What time do you close?\n" in shown and "[interrupted]\n" in shown
    assert "some more" not in shown
    assert [it.outcome for it in logged(tmp_path, TurnEnded)] == ["interrupted", "completed"]
    assert [it.how for it in logged(tmp_path, SessionEnded)] == ["cancelled"]
    heard = voices_in(stop())
    assert heard[-1] == (2, 600) and sum(ms for _, ms in heard[:-1]) < 2000


def test_the_bot_does_not_stop_at_its_own_echo(talk, tmp_path):
    process = talk("lifelike", "--microphone", "echo")
    assert process.stdout.readline() == "Bot: This is a recording.\n"
    process.terminate()
    assert process.wait(10) == 0
    assert any(it.loud for it in logged(tmp_path, MicAudio))
    assert logged(tmp_path, SpeechStarted) == []


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["gone", "hung"])
def test_a_lost_device_ends_the_call_with_an_error(how, pulse, talk, tmp_path):
    process = talk("bot")
    assert process.stdout.read(10) == "Bot: Reply"
    pulse.daemon.send_signal(how)
    assert process.wait(15) == 1
    assert process.stderr.read().endswith('"default" was unplugged or has stopped\n')
    assert [it.how for it in logged(tmp_path, SessionEnded)] == ["error"]


def test_the_commentator_plays_aloud(pulse, tmp_path):
    (tmp_path / "goal").mkdir()
    (tmp_path / "goal/1.jpg").write_bytes(b"goal")
    stop = pulse.record()
    process = pulse.start(
        "env", "GEMINI_API_KEY=key", sys.executable, programs.__file__, "commentate", cwd=tmp_path
    )
    assert process.communicate(timeout=30) == (b"Goal!\n", b"")
    assert voices_in(stop()) == [(1, 500)]
