import subprocess
import sys

import pytest

EVERYTHING_ELSE = """
import importlib, sys
import orchestrator
from orchestrator.cli.app import COMMANDS, main

for command in COMMANDS.values():
    importlib.import_module("orchestrator.cli.commands." + command.partition(":")[0])
try:
    main(["demo"])
except SystemExit as stop:
    assert not stop.code
extras = ("orchestrator.integrations", "opentelemetry", "pipecat", "livekit")
print([name for name in sys.modules if name.startswith(extras)])
"""


def python(code, cwd):
    return subprocess.run([sys.executable, "-c", code], cwd=cwd, capture_output=True, text=True)


def test_the_library_and_the_commands_import_no_integration(tmp_path):
    done = python(EVERYTHING_ELSE, tmp_path)
    assert done.stdout.splitlines()[-1:] == ["[]"], done.stderr


@pytest.mark.parametrize(
    ("module", "extra", "package"),
    [
        ("integrations.pipecat", "pipecat", "pipecat"),
        ("integrations.livekit", "livekit", "livekit"),
        ("providers.livekit.llm", "livekit", "livekit"),
        ("integrations.otel", "otel", "opentelemetry"),
        ("transports.talk.app", "talk", "soxr"),
        ("transports.twilio", "talk", "starlette"),
        ("transports.bridge.app", "bridge", "uvicorn"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(module, extra, package, tmp_path):
    code = f"import sys; sys.modules[{package!r}] = None; import orchestrator.{module}"
    assert python(code, tmp_path).stderr.endswith(f'needs an extra: pip install ".[{extra}]"\n')
