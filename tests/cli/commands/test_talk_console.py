import subprocess
import sys

import pytest

from orchestrator.cli.render.conversation import Conversation
from orchestrator.testing import assert_sound
from orchestrator.transports.talk import messages as m
from tests.transports.console import programs

TYPIST = f"{programs.__file__}:typist"


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("--console --port 8765", "--port is for a server"),
        ("--console --twilio", "--twilio is for a server"),
        ("--console --max-calls 1", "--max-calls is for a server"),
        ("--console --audio --no-log", "cannot go with --no-log"),
        ("--console --microphone 1", "--microphone needs a bot with an `asr`"),
        ("--console --speaker 1", "--speaker needs a bot with a `tts`"),
        ("--half-duplex", "--half-duplex needs --console"),
        ("--speaker 1", "--speaker needs --console"),
        ("--devices", "BOT cannot go with --devices"),
    ],
)
def test_options_that_make_no_sense_are_refused(arguments, error, cli):
    code, _, err = cli("talk", TYPIST, *arguments.split())
    assert code == 2 and error in err


def test_a_text_bot_needs_no_device_and_ends_with_its_input(tmp_path):
    command = [sys.executable, "-m", "orchestrator", "talk", TYPIST, "--console"]
    done = subprocess.run(
        command, input="Hi \x1b[2J\n", cwd=tmp_path, capture_output=True, text=True, timeout=30
    )
    assert (done.returncode, done.stdout) == (0, "You: Hi \\x1b[2J\nBot: Red \\x1b[31m[b]text.\n")
    assert_sound(tmp_path / "calls.db")


def test_only_what_was_heard_is_written_and_nothing_twice():
    written = []
    conversation = Conversation(written.append)
    for message in (
        m.Reply(1, "We open at nine. We close at five.", 7),
        m.Reply(1, "", 16),
        m.User(1, "Wait."),
        m.Finished(1, "interrupted", "We open at nine. We", " close at five."),
        m.User(1, "Wait. Book it."),
        m.Action(1, "proposed", "book", '{"at":9}', "Nine?"),
    ):
        conversation.show(message)
    assert "".join(written).splitlines() == [
        "Bot: We open at nine.",
        "You: Wait.",
        "Bot: We [interrupted]",
        "You: Book it.",
        'Action: book {"at":9} [proposed]',
    ]
