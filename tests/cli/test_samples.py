"""The sample output in the docs is what the commands print."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.mark.parametrize("command", ["show", "check", "tune"])
def test_a_page_shows_what_its_command_prints_for_the_demo(command, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    cli("demo")
    printed = re.sub(r"^[0-9a-f]{8}:", "3f2a9c1e:", cli(command, "demo.db").out).splitlines()
    page = (DOCS / f"{command}.md").read_text(encoding="utf-8")
    shown = "".join(re.findall(r"(?ms)^```text\n(.*?)^```", page)).splitlines()
    assert shown and [line for line in shown if line not in printed] == []
