"""Calls whose inputs come at set milliseconds, and a way to run commands on them."""

import pytest

import turn_events as e
from orchestrator.analysis.offline import OfflineCall
from orchestrator.cli.app import main
from orchestrator.testing.voice import voice
from turn_events.codec import encode

HOSTILE = "\x1b[2J[bold]x[/bold]\u202e\r\nend."
CASCADE = {"traits": e.Traits(has_ids=True, speaks=False), "llms": 1, "voices": 1}


def audio(at, ms, request=0):
    """Chunks of 40 ms, 10 ms apart."""
    return [(at + n * 10, e.AudioChunk(1920, 24000, request)) for n in range(ms // 40)]


def spoken(at, ms, mark):
    """The same, with samples in the voice `mark`."""
    return [(*chunk, voice(mark, 40)) for chunk in audio(at, ms)]


def match(text="Kick off now."):
    """An early turnComplete, then a reply that is flushed while it arrives, over a microphone."""
    early = [(0, e.Cue("first")), (100, e.TextChunk(text)), (100, e.TurnComplete())]
    flushed = [
        (3000, e.Cue("second")),
        (3400, e.TextChunk("A long ")),
        (3400, e.TextChunk("pass.")),
    ]
    flushed += [*spoken(3400, 4000, 2), (4005, e.Flush("half time")), (4500, e.TurnComplete())]
    microphone = [(at, e.MicAudio(640, 16000)) for at in range(0, 6000, 20)]
    return [*early, *spoken(1100, 1200, 1), *flushed, *microphone]


def hostile_call(path, text):
    """A call with `text` wherever a person, a model or a service can put words."""
    said = [(5000, e.UserText(text, end_of_turn=True)), (5100, e.ToolCall(text, text, text))]
    said += [(5200, e.Fault("app", text)), (5300, e.Cue(text))]
    return write_call(path, match(text) + said, session=text, provider=text)


def write_call(path, timed, traits=e.Traits(), session="call", policy=None, **fields):  # noqa: B008
    """Run the core over (ms, input) or (ms, input, samples), and add the call to a JSONL file."""
    start = e.SessionStarted(
        1, session, "2026-01-01T00:00:00Z", "0", policy or {}, traits, 24000, **fields
    )
    lines = []

    def keep(event, made, samples):
        stored = encode(event)
        lines.append(stored[:-1] + b',"samples":%s}' % encode(samples) if samples else stored)
        lines.extend(map(encode, made))

    offline = OfflineCall(start, keep)
    for at, *given in [(0, start), (0, e.Connected()), *sorted(timed, key=lambda it: it[0])]:
        offline.run_until(at * 1000)
        offline.append(*given)
    offline.run_out()
    offline.append(e.SessionEnded("closed"))
    with path.open("ab") as file:
        file.write(b"\n".join(lines) + b"\n")
    return path


def run_command(capsys, *arguments, code=0):
    """Its standard output, or its standard error if it is to fail."""
    with pytest.raises(SystemExit) as stopped:
        main(list(map(str, arguments)))
    out, err = capsys.readouterr()
    assert stopped.value.code == code, err
    return err if code else out


def flat(text):
    return " ".join(text.split())
