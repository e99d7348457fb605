"""A call with nothing simulated but the user, who is a WAV file.

How long the models take is not known, so the file repeats its interruption, and the page's mute
button lets it through only while the bot speaks.
"""

import subprocess
import sys
import time
import wave

import pytest

from orchestrator.analysis.summary import summarize
from tests.providers.local.llama import llama_server
from tests.providers.microphone import RATE, quiet
from tests.transports.talk.browser import chromium, replies, start_call, talk_server, user_turns
from turn_events import ClearSpeaker, SpeechStarted, TurnCut, open_session

PATIENCE_S = 120

BOT = """
[asr]
provider = "whisper"
language = "en"

[llm]
provider = "openai"
url = "{url}"
model = "any"
options = {{ temperature = 0, ignore_eos = true, max_tokens = 150 }}

[tts]
provider = "piper"

[policy]
chat_ms = 100_000
waiting_ms = 100_000
stalled_ms = 100_000
tts_ms = 100_000
no_words_ms = 100_000
final_wait_ms = 100_000
speaker_stall_ms = 100_000
"""


def write_microphone(path, user_voice):
    question = user_voice("What is the capital of France?")
    interruption = user_voice("Please tell me about the moon instead.")
    with wave.open(str(path), "wb") as wav:
        wav.setparams((1, 2, RATE, 0, "NONE", ""))
        wav.writeframes(quiet(1500) + question + quiet(8000) + (interruption + quiet(4000)) * 80)
    return path


def until(page, condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, (user_turns(page), replies(page))
        page.wait_for_timeout(100)
    return found


def say_something(page):
    """Let one utterance through, and give the index of the reply once some of it is heard."""
    asked, answered = user_turns(page), len(replies(page))
    until(page, lambda: user_turns(page) != asked)
    page.click("#mute")

    def audible():
        fresh = list(enumerate(replies(page)))[answered:]
        return [n for n, it in fresh if not it["outcome"] and len(it["heard"].split()) >= 3]

    return until(page, audible)[0]


def command(*arguments):
    line = [sys.executable, "-m", "orchestrator", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.full
def test_a_spoken_question_is_answered_and_speech_stops_the_answer(tmp_path, user_voice):
    bot, db = tmp_path / "bot.toml", tmp_path / "calls.db"
    microphone = write_microphone(tmp_path / "user.wav", user_voice)
    with llama_server(tmp_path) as llm_url:
        bot.write_text(BOT.format(url=llm_url))
        with talk_server(bot, "--db", db) as url, chromium(microphone) as browser:
            page = start_call(browser, url)
            first = say_something(page)
            page.click("#mute")
            say_something(page)
            shown = replies(page)[first]
            page.click("#end")
            assert page.errors == []

    stored = open_session(db)
    events, ledger = [event for block in stored.blocks() for event in block], summarize(stored)
    turn = next(it for it in ledger.turns.values() if it.heard_text == shown["heard"].strip())
    assert (turn.outcome, shown["outcome"]) == ("interrupted", "interrupted")
    assert turn.dropped_bytes > 0

    stop = next(e for e in events if isinstance(e, ClearSpeaker) and e.turn == turn.id)
    cut = next(e for e in events if isinstance(e, TurnCut) and e.turn == turn.id)
    assert isinstance(next(e for e in events if e.seq == stop.cause), SpeechStarted)
    assert cut.reason == "barge_in"

    assert turn.speech.strip().startswith(turn.heard_text)
    assert 0 < len(turn.heard_text) < len(turn.speech.strip())
    history = [(message.role, message.text, message.cut) for message in ledger.history.messages()]
    at = history.index(("assistant", turn.heard_text, True))
    assert (history[at - 1][0], history[at + 1][0], history[-1][0]) == ("user", "user", "assistant")

    command("check", db)
    assert "identical" in command("replay", db)
