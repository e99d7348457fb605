"""A bot that is named with its attribute is still a file."""

from pathlib import Path

import pytest

RERUN, GATE = ("rerun", "calls.db"), ("gate", "run", "scenarios.json")


@pytest.mark.parametrize("bot", ["desk.py:bot", "desk:bot"])
@pytest.mark.parametrize(
    "command",
    [
        (*RERUN, "--html", "desk.py", "--bot"),
        (*RERUN, "--junit", "desk.py", "--bot", "other.toml", "--stage"),
        (*GATE, "-o", "desk.py", "--bot"),
    ],
)
def test_a_report_does_not_overwrite_the_bot(cli, command, bot):
    Path("desk.py").touch()
    result = cli(*command, bot)
    assert (result.code, "would overwrite" in result.err) == (2, True), result


@pytest.mark.parametrize(("command", "option"), [(RERUN, "--stage"), (GATE, "--bot")])
@pytest.mark.parametrize("first", ["desk.py:bot", "desk:bot"])
def test_two_files_of_one_name_are_not_taken_for_the_same_bot(cli, command, option, first):
    Path("new").mkdir()
    Path("desk.py").touch()
    Path("new/desk.py").touch()
    result = cli(*command, "--bot", first, option, "new/desk.py:bot")
    assert (result.code, "both be the module `desk`" in result.err) == (2, True), result


@pytest.mark.parametrize("command", [RERUN, GATE])
@pytest.mark.parametrize("bot", ["desk.py", "desk.py:"])
def test_a_python_file_is_not_read_as_toml(cli, command, bot):
    assert "as desk.py:bot" in cli(*command, "--bot", bot).err
