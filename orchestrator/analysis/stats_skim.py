"""Reads a stored call without its routine events, which are cut from the JSON before it is decoded.

Nine events in ten are quiet microphone pieces, positions, partials and the middle of replies. No
measure rests on them, and a regular expression passes over them far sooner than they
could be folded. Whatever it does not recognise stays in, so a change of form costs only time.
"""

import re
from collections import Counter
from itertools import chain

from orchestrator.ledger.ledger import Ledger
from turn_events.base import Input
from turn_events.codec import EVENT_TYPES
from turn_events.inputs import SessionStarted
from turn_events.log.paging import PagedSession
from turn_events.log.store import StoredSession

# Within a string a quote is escaped, so this is always the start of an event.
_OPENING = b'{"type":"'


def _compiled(pattern: str) -> re.Pattern[bytes]:
    """In a pattern, `~` is the rest of an event and the opening of the next."""
    return re.compile(pattern.encode().replace(b"~", rb"[^{]*+" + re.escape(_OPENING)))


# Each kind of output with its decision, and how many of a turn's first are timed.
_OUTPUTS = {
    'audio_chunk"~(?:play|queue)_audio"': 2,
    'text_chunk"~pass_text"': 2,
    'speech_chunk"~queue_speech"': 1,
}
_PIECE = r'mic_audio","bytes":[0-9]++,"rate":[0-9]++,'
_ROUTINE = (
    *(f"{output}~" for output in _OUTPUTS),
    f'{_PIECE}"(?:seq"~|loud":true,"seq"~(?={_PIECE}"loud"))',  # A sound's last piece stays.
    r'user_text","text":"[^"\\]*+","final":false~',
    *(f'{name}"~' for name in ("played", "check_playback", "timer", "word_timing", "synthesize")),
    *(f'{name}_complete"~note"~' for name in ("turn", "generation")),
)
_INPUTS = (name for name, kind in EVENT_TYPES.items() if issubclass(kind, Input))
# An input follows a run, so that no decision loses its cause.
_RUN = _compiled(rf'\{{"type":"(?:{"|".join(_ROUTINE)})+(?=(?:{"|".join(_INPUTS)})")')
_OF_TURN = '[^{]*"turn":([0-9]++),~'
_TIMED = {_compiled(output + _OF_TURN): count for output, count in _OUTPUTS.items()}
_TURN_EDGE = _compiled(r'turn_(opened|ended)"[^{]*"turn":([0-9]++)')
_SIZES = _compiled('mic_audio","bytes":([0-9]++,[^,]++)')
_SUM = _OPENING + b'mic_audio","bytes":%d,%s,%s},'
_END_IN_AUDIO = _compiled(r'speech_ended","audio_ms":\d++,"seq"')


def skim(session: StoredSession) -> Ledger:
    """A ledger whose times and outcomes are right, but not its words or amounts of audio."""
    thin = _Skimmer().thin
    blocks = session.thinned(thin) if isinstance(session, PagedSession) else session.blocks()
    first = next(blocks, [])
    # A store needs another query to give the start alone.
    start = first[0] if first and type(first[0]) is SessionStarted else session.start
    ledger = Ledger(start, measure=True)
    for block in chain([first], blocks):
        ledger.feed(block)
    return ledger


class _Skimmer:
    """One call's state, from page to page."""

    def __init__(self) -> None:
        self._wanted = {kind: dict[bytes, int]() for kind in _TIMED}
        """For each kind of output, how many more pieces are timed of each turn that is open."""
        self._cut: list[memoryview] = []
        """The runs since the microphone was last summed up."""

    def thin(self, data: bytes) -> bytes:
        """`data` begins with the bracket of an array."""
        parts, at, view = [b"[", *self._microphone()], 1, memoryview(data)
        for run in _RUN.finditer(data):
            start, end = run.span()
            self._keep(data[at:start], parts)
            at = end - len(_OPENING)
            self._cut.append(view[start:at])
            for first, last in self._timed(data, start, end):
                parts.append(data[first - len(_OPENING) : last - len(_OPENING)])
        self._keep(data[at:], parts)
        return b"".join(parts)

    def _keep(self, events: bytes, parts: list[bytes]) -> None:
        for edge, turn in _TURN_EDGE.findall(events):
            for kind, turns in self._wanted.items():
                if edge == b"opened":
                    turns[turn] = _TIMED[kind]
                else:
                    turns.pop(turn, None)
        # A place in the microphone's audio is a time only to one who knows how much there was.
        if _END_IN_AUDIO.search(events):
            parts += self._microphone()
        parts.append(events)

    def _timed(self, data: bytes, start: int, end: int) -> list[tuple[int, int]]:
        spans = []
        for kind, turns in self._wanted.items():
            at = start
            while turns and (piece := kind.search(data, at, end)):
                at, turn = piece.end(), piece[1]
                if turn in turns:
                    spans.append(piece.span())
                    if left := turns.pop(turn) - 1:
                        turns[turn] = left
        return sorted(spans)

    def _microphone(self) -> list[bytes]:
        """The pieces that were cut, as a quiet one for each rate, at the time of the last."""
        cut = b"".join(self._cut)
        self._cut.clear()
        if (at := cut.rfind(b'mic_audio"')) < 0:
            return []
        stamp, sizes = cut[cut.index(b'"seq"', at) : cut.index(b"}", at)], dict[bytes, int]()
        for piece, count in Counter(_SIZES.findall(cut)).items():
            size, rate = piece.split(b",")
            sizes[rate] = sizes.get(rate, 0) + int(size) * count
        return [_SUM % (size, rate, stamp) for rate, size in sizes.items()]
