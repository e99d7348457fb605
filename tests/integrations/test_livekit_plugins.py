"""Real LiveKit plugins as services. Their cases run in a venv of their own."""

import subprocess
from pathlib import Path

import pytest

from bench.processes import ROOT, venv_python

PLUGINS = ("anthropic", "cartesia", "deepgram", "elevenlabs", "openai")


@pytest.mark.full
def test_the_plugins_pass_their_cases():
    wanted = ["pytest", "twilio", *(f"livekit-plugins-{name}" for name in PLUGINS)]
    python = venv_python("plugins", "--no-compile", *wanted, "-e", f"{ROOT}[livekit,talk]")
    cases = Path(__file__).with_name("plugins") / "cases.py"
    # Without the virtual clock of our conftest: the plugins decode audio in threads.
    command = [python, "-m", "pytest", "-q", "--noconftest", cases]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
