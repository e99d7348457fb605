"""Sound without words: how long it may keep the bot waiting, and when it was probably speech.

A voice detector cannot tell a person from a clatter, so any sound takes the floor until the ASR has
had its say. That has a budget, which words or a calm spell renew.

    sound   sound   sound   sound   sound          once `noise_ms` is used up, a new sound is
    |<---- noise_ms ---->|  ignored ...            ignored, unless words come of it

    words  sound sound sound sound sound ...       one unbroken sound is ended, so that the ASR
         |<---- noise_ms ---->| FinalizeSpeech     must tell whether there were words in it
"""

from collections.abc import Iterator

from orchestrator.core.endpointing import wait_ms
from orchestrator.core.machine import LONG_AGO, MS, NEVER, Deadline, Machine
from turn_events.decisions import Notify

CALM_MS = 10_000
# A quick detector reports the dips inside a sentence. After a gap this short it is the same sound.
DIP_MS = 300
# A shorter sound is a click, and a longer one with no word in it is no voice.
CLEAR_SPEECH_MS = range(250, 2500)


class Noise(Machine):
    used: int = 0
    """Of the budget, by sounds that are over."""
    held_since: int | None = None
    """Since when sound has had the floor with no word coming of it."""
    sound_at: int = LONG_AGO
    unbroken_since: int | None = None
    """When the sound that has the floor began, dips and all. None once it has been cut off."""
    words_at: int = LONG_AGO
    ignored: bool = False
    """A sound is going on, and does not have the floor."""
    asked_to_repeat: bool = False
    ask_at: int = NEVER
    """When a user whose speech had no words is asked about it, if they have not gone on."""

    def admits_sound(self) -> bool:
        """Whether the sound that begins now may take the floor."""
        state, now = self.state, self.state.now
        if now > self.sound_at + CALM_MS * MS:
            self.used = 0
        dipped = state.floor.final_owed and now <= self.sound_at + DIP_MS * MS
        self.sound_at = now
        if dipped and self.unbroken_since is not None:
            return True
        held_since = now if self.held_since is None else self.held_since
        used_up = self.used + now - held_since >= state.policy.noise_ms * MS
        self.ignored = used_up and self._bot_waits_from() <= now
        if not self.ignored:
            self.held_since = held_since
        self.unbroken_since = None if self.ignored else now
        return not self.ignored

    @property
    def words_wait(self) -> int:
        """How long a sound's words are waited for: half as long once noise has used its budget."""
        policy, ended_at = self.state.policy, self.state.floor.ended_at
        held = self.used + ended_at - (ended_at if self.held_since is None else self.held_since)
        used_up = self.used > 0 and held >= policy.noise_ms * MS
        return policy.no_words_ms * MS // (2 if used_up else 1)

    def on_sound_ended(self) -> None:
        self.ignored = False
        self.sound_at = self.state.now

    def on_words(self) -> None:
        self.used = 0
        self.held_since = self.words_at = self.state.now
        self.ignored = self.asked_to_repeat = False
        self.ask_at = NEVER

    def on_empty_transcript(self) -> None:
        """An ASR may miss a clear "Stop", so the user is asked once, and given time to answer."""
        state, floor, microphone = self.state, self.state.floor, self.state.microphone
        length = floor.ended_at - floor.started_at
        if microphone.last_frame_at is not None:  # A detector also trips on what is faint.
            heard = (
                microphone.loud_at >= floor.started_at and self.words_at < microphone.sound_began
            )
            length = microphone.loud_at - microphone.sound_began if heard else 0
        was_a_key = state.keypad.pressed_at >= floor.started_at - DIP_MS * MS
        if length // MS not in CLEAR_SPEECH_MS or self.asked_to_repeat or was_a_key:
            return
        if state.playback.phase in ("clearing", "paused"):
            self._ask_to_repeat()
        elif state.call.is_idle:  # It may be the "Um" that a sentence begins with.
            self.ask_at = floor.ended_at + wait_ms(state.policy.endpoint_ms, finished=0) * MS

    def _ask_to_repeat(self) -> None:
        self.asked_to_repeat, self.ask_at = True, NEVER
        self.state.playback.listen()
        self.state.decide(Notify("unheard", reason="no_words"))

    def _bot_waits_from(self) -> int:
        """From when the bot would speak, if the floor were free."""
        state = self.state
        wants = state.floor.utterance or any(turn.playable for turn in state.turns.current)
        return LONG_AGO if wants or state.debt.awaits_speech else state.call.idle_due

    def advance(self) -> None:
        """Each sound after words also puts off the end of their turn, so that wait counts too."""
        floor = self.state.floor
        if self.state.turns.current or self.state.call.phase != "open":
            self.ask_at = NEVER
        put_off = floor.utterance is not None and floor.started_at > floor.text_at
        if self.held_since is not None and floor.speech == "quiet" and not put_off:
            had_words = self.unbroken_since is not None and self.unbroken_since <= self.words_at
            self.used += 0 if had_words else self.state.now - self.held_since
            self.held_since = None

    def deadlines(self) -> Iterator[Deadline]:
        state = self.state
        if self.ask_at < NEVER and state.call.is_idle:
            yield Deadline(self.ask_at, "no_words", self._ask_to_repeat)
        if state.floor.speaking and state.playback.phase != "playing":
            began = state.floor.started_at if self.unbroken_since is None else self.unbroken_since
            since = max(began, self.held_since or 0)
            due = max(since + state.policy.noise_ms * MS, self._bot_waits_from())
            if due < NEVER:
                yield Deadline(due, "noise", self._end_sound)

    def _end_sound(self) -> None:
        self.state.floor.force_end("noise")
        self.ignored, self.unbroken_since = True, None
