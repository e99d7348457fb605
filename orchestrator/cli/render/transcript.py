"""A call's transcript, and what it used."""

from orchestrator.cli.render.screen import Screen, Style, clock, counted
from orchestrator.cli.render.turns import print_title
from orchestrator.ledger.ledger import Ledger

_SPEAKERS: dict[str, tuple[str, Style]] = {
    "user": ("User", "cyan"),
    "assistant": ("Bot", ""),
    "system": ("Cue", "dim"),
}


def print_transcript(ledger: Ledger) -> None:
    screen, lines, used = Screen(), ledger.transcript.lines(), ledger.meter.read()
    print_title(screen, ledger.start)
    screen.heading("Transcript" if lines else "Nothing was said")
    room = len(clock(ledger.duration))
    for line in lines:
        speaker, style = _SPEAKERS[line.role]
        times = f"{clock(line.start_ms * 1000):>{room}} {clock(line.end_ms * 1000):>{room}}"
        screen.write(line.text + " [cut]" * line.cut, style, margin=f"{times}  {speaker:6}")
    screen.heading("Usage")
    tokens = f"{used.input_tokens:,} in ({used.cached_tokens:,} cached), {used.output_tokens:,} out"
    screen.write(f"{counted(used.requests, 'request')}; tokens: {tokens}", margin="model  ")
    if used.unreported_requests:
        guess = used.unreported_input_tokens
        more = f", perhaps {guess:,} more in" if guess else ""
        text = f"{counted(used.unreported_requests, 'request')} reported no tokens{more}"
        screen.write(text, "yellow", margin=" " * 7)
    screen.write(counted(used.tts_characters, "character"), margin="TTS    ")
    screen.write(f"{used.asr_seconds:,.1f} s", margin="ASR    ")
