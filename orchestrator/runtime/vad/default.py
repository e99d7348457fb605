"""Chooses the voice detector of a bot that names none."""

from importlib.util import find_spec

from orchestrator.runtime.ports import Vad


def default_vad() -> Vad | None:
    """None without numpy, which the `audio` extra brings."""
    if not find_spec("numpy"):
        return None
    from orchestrator.runtime.vad.voicing import Voicing

    return Voicing
