"""The product works where users put it: installed, away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installation(source, tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(sys.executable, "-m", "venv", "venv")
    pip = tmp_path / "venv/bin/pip"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", ROOT)
    run(pip, "install", next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"))
    orchestrator = tmp_path / "venv/bin/orchestrator"
    assert "hears 8 of 8" in run(orchestrator, "demo")
    assert "replay" in run(orchestrator, "--help")
