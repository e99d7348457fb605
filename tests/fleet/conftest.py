from tests.cli.conftest import cli  # noqa: F401
from tests.log.postgres import place, postgres, url  # noqa: F401
