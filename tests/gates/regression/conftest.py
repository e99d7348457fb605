import json

import pytest


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    for name in ("MAX_FIRST_CHUNK_READY_MS", "MAX_FIRST_CHUNK_CHARS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def save(tmp_path):
    def write(name, value):
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        (tmp_path / name).write_bytes(text.encode())
        return name

    return write
