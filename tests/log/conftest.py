from tests.log.postgres import place, postgres, url  # noqa: F401
