import json

import pytest

from orchestrator.cli.app import main


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command in an empty directory, and gives its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    for name in ("MAX_FIRST_CHUNK_READY_MS", "MAX_FIRST_CHUNK_CHARS"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([*map(str, arguments)])
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def save(tmp_path):
    def write(name, value):
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        (tmp_path / name).write_bytes(text.encode())
        return name

    return write
