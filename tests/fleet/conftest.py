from tests.cli.conftest import cli  # noqa: F401
from tests.turn_events.postgres import place, postgres, url  # noqa: F401
