import pytest

from orchestrator.cli.app import main


def printed(capsys, *arguments):
    with pytest.raises(SystemExit):
        main(list(arguments))
    return capsys.readouterr().out


@pytest.mark.parametrize("group", [[], ["gate"]])
def test_no_summary_is_cut_short_at_80_columns(group, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    commands = printed(capsys, *group, "--help").partition("Commands:")[2]
    assert "check" in commands
    assert "..." not in commands


def test_one_simulated_call_is_counted_in_the_singular(capsys):
    assert printed(capsys, "simulate", "--seeds", "1").startswith("1 call (")
