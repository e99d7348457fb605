"""One turn of a host's bot: what was generated, what arrived, and what was played."""

from collections.abc import Callable

from msgspec import Struct

from orchestrator.core.heard import MS_PER_UTF8_BYTE
from orchestrator.integrations.host.log import RATE
from orchestrator.runtime.loggable import storable
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Input, Outcome

BYTES_PER_S = 2 * RATE


def audio_bytes(seconds: float) -> int:
    return 2 * round(seconds * RATE)


class HostTurn(Struct, eq=False):
    """Each method tells of something that the host did. Late and repeated news is fine.

    A turn has one request, which has the turn's number. It keeps counts, and no words.
    """

    id: int
    answers: int
    _write: Callable[..., None]
    _pending: Callable[[], int]
    """How many turns of the call have yet to settle."""
    voiced: bool = True
    called_tool: bool = False
    failed: bool = False
    cut_by: d.Reason | None = None
    sounding: bool = False
    settled: bool = False
    ended: bool = False
    text_chars: int = 0
    speech_chars: int = 0
    accepted: int = 0
    position: int = 0
    _sent: bool = False
    _started: bool = False
    _complete: bool = False
    _text_utf8: int = 0
    _reported: int = 0
    _late: int = 0
    """Audio that came after the cut. Whether it is heard or dropped is not known yet."""

    # Generating

    def requested(self) -> None:
        reason: d.Reason = "tool_round" if self._sent else "ready"
        self._sent = True
        sent = d.SendRequest(self.id, turn=self.id, reason=reason)
        self._onward(i.ReplyStarted(self.id), sent)

    def text(self, text: str) -> None:
        chunk = i.TextChunk(storable(text), self.id)
        if self._onward(chunk, d.PassText(turn=self.id, reason="request_matches")):
            self.text_chars += len(text)
            self._text_utf8 += len(chunk.text.encode())

    def speech(self, text: str) -> None:
        """A piece of text went to the TTS."""
        chunk = i.SpeechChunk(storable(text), self.id)
        if self._onward(chunk, d.QueueSpeech(turn=self.id, reason="request_matches")):
            self.speech_chars += len(text)
            self._text_utf8 += 0 if self.text_chars else len(chunk.text.encode())

    def usage(self, input_tokens: int, output_tokens: int) -> None:
        counted = i.Usage(input_tokens, output_tokens, self.id)
        self._write(counted, d.Note(turn=self.id, reason="usage"))

    def generated(self) -> None:
        self._onward(i.TurnComplete(self.id), d.Note(turn=self.id, reason="turn_complete"))

    def _onward(self, event: Input, decision: d.Decision) -> bool:
        wanted = not (self.cut_by or self.ended)
        self._write(event, decision if wanted else d.Ignore(turn=self.id, reason="old_request"))
        return wanted

    # Audio

    def audio(self, size: int) -> None:
        """It came from the TTS, and is on its way to the speaker."""
        if self.cut_by or self.ended:
            self._late += size
        else:
            self._accept(size)

    def dropped(self, size: int) -> None:
        chunk = i.AudioChunk(size, RATE, self.id)
        self._write(chunk, d.DropAudio(size, turn=self.id, reason="old_request"))

    def start(self) -> None:
        """The speaker began, or went on after a pause."""
        if not self.sounding:
            reason: d.Reason = "resumed" if self._started else "speaker_free"
            self.sounding = self._started = True
            self._report(d.StartPlayback(self.position, turn=self.id, reason=reason))

    def played(self, position: int) -> None:
        """The speaker has come this far. Beyond the audio from before a cut, that is stale."""
        if (stale := min(position - self.accepted, self._late)) > 0:
            self._late -= stale
            self._accept(stale)
        self.position = max(self.position, min(position, self.accepted))
        if self.position - self._reported >= BYTES_PER_S and not self.cut_by:
            self._report()
        self._end_if_over()

    def stop(self, reason: d.Reason) -> None:
        """The speaker was paused or cleared."""
        if self.sounding:
            self.sounding = False
            self._report(d.ClearSpeaker(turn=self.id, reason=reason))

    def _accept(self, size: int) -> None:
        self.accepted += size
        chunk = i.AudioChunk(size, RATE, self.id)
        if self.sounding:
            self._write(chunk, d.PlayAudio(size, turn=self.id, reason="playing"))
        else:
            self._write(chunk, d.QueueAudio(size, turn=self.id, reason="request_matches"))

    def _report(self, *decisions: d.Decision) -> None:
        self._reported = self.position
        self._write(i.Played(self.id, self.position), *decisions)

    # Ending

    def cut(self, reason: d.Reason) -> None:
        """The host decided to stop it. One that is sounding ends when it has been `cleared`."""
        if self.cut_by or self.ended:
            return
        self.cut_by = reason
        self._write(i.ProviderInterrupted(self.id), d.TurnCut(turn=self.id, reason=reason))
        if not self.sounding:
            self.cleared()

    def cleared(self) -> None:
        """All of a cut turn's audio that was waiting has been thrown away."""
        self.stop(self.cut_by or "interrupt")
        if self._late:
            self.dropped(self._late)
            self._late = 0
        self._end()
        self.accepted = self.position  # Anything that is played from now on is new.

    def settle(self) -> None:
        """The host expects nothing more of its services. It ends once it has all been played."""
        if not self.settled:
            self.settled, self._complete = True, not self.cut_by
            reason = self.cut_by or ("request_failed" if self.failed else "end_marked")
            settled = d.TurnSettled(self._pending(), turn=self.id, reason=reason)
            self._write(i.GenerationComplete(self.id), settled)
            self._end_if_over()

    def abandon(self, reason: d.Reason) -> None:
        self.cut(reason)
        self.cleared()
        self.settle()

    def _end_if_over(self) -> None:
        if self.settled and self.position == self.accepted and not self._late:
            self._end()

    def _end(self) -> None:
        if self.ended:
            return
        self.ended, self.sounding = True, False
        outcome, reason = self._outcome()
        counts = self.position, self.accepted - self.position, *self._heard()
        ended = d.TurnEnded(outcome, *counts, voiced=self.voiced, turn=self.id, reason=reason)
        self._write(i.Played(self.id, self.position), ended)

    def _outcome(self) -> tuple[Outcome, d.Reason]:
        if self.cut_by:
            return "interrupted", self.cut_by
        if self.failed:
            return "failed", "request_failed"
        only_tools = self.called_tool and not self.text_chars
        if self.accepted or only_tools or not self.voiced:
            return "completed", "end_marked"
        return "silent", "no_audio"

    def _heard(self) -> tuple[int, bool]:
        """Characters, and whether that is an estimate."""
        chars = self.speech_chars or self.text_chars
        if not self.voiced or (self._complete and 0 < self.position == self.accepted):
            return chars, False
        if not self.position:
            return 0, False
        likely = 0 if self._complete else audio_bytes(self._text_utf8 * MS_PER_UTF8_BYTE / 1000)
        spoken = (self.text_chars or chars) * self.position // max(likely, self.accepted)
        return min(spoken, chars * self.position // self.accepted), True
