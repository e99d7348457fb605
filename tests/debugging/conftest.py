import pytest

from orchestrator.cli.app import main


@pytest.fixture
def command(capsys):
    """Runs the command line, and gives its exit code, output and errors."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, *capsys.readouterr()

    return run
