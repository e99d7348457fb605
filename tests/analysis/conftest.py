from tests.turn_events.postgres import place, postgres, url  # noqa: F401
