"""The sample output in the docs is what the commands print."""

import re

import pytest

from tests.manual import sample_lines


@pytest.mark.parametrize("command", ["show", "check", "tune"])
def test_a_page_shows_what_its_command_prints_for_the_demo(command, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    cli("demo")
    printed = re.sub(r"^[0-9a-f]{8}:", "3f2a9c1e:", cli(command, "demo.db").out).splitlines()
    assert [line for line in sample_lines(command) if line not in printed] == []


def test_the_guide_shows_what_why_prints_for_the_demo(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    cli("demo")
    printed = cli("show", "demo.db", "--why", 201).out.splitlines()
    assert [line for line in sample_lines("show --why 201") if line not in printed] == []
