"""What the callers of one bot heard. Times are in ms."""

from msgspec import Struct

from bench.phone.callers import Kind

PATIENCE_MS = 8000


class Heard(Struct):
    """One turn, at the caller's end of the line."""

    kind: Kind
    wait: float | None
    """From the last sound to the first audio of the answer. None if it did not come in time."""
    talked_over: list[bool]
    """For each pause, whether the bot began to speak in it, or in the words that followed it."""
    cut_in: bool = False
    """The bot was speaking when the turn began."""
    clear: float | None = None
    """From the first sound to a `clear` that came before the last."""


class Outcome(Struct):
    turns: list[Heard]
    cpu: float
    """Of the bot's process, per call-second."""
    lag_p99: float
    """Of the loop that runs the callers and the services."""
    requests: int
    """To the LLM."""
    words_lost: int
    """Said, but not found in the audio that reached the ASR."""
