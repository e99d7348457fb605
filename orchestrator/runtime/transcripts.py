"""Gathers what the `Listener` judges a transcript against: when it began, and what was playing."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from orchestrator.core.heard import heard
from orchestrator.core.machine import MS
from orchestrator.core.noise import DIP_MS
from orchestrator.core.state import State
from orchestrator.ledger.ledger import Ledger
from orchestrator.runtime.vad.echo import REACH_MS
from orchestrator.text.echo import (
    DETECTOR_LAG_MS,
    POSITION_ERROR_MS,
    Playing,
    beyond_echo,
    duration_ms,
    is_echo,
    is_run_of,
)
from orchestrator.text.script import fold, join_finals, units
from orchestrator.text.verdicts import Context, spoken
from turn_events.inputs import UserText

# More of the bot's words than any transcript is compared with.
NEARBY_CHARS = 600
# About a second and a half of speech.
LAST_CHARS = 25
# With no voice detector, speech is noticed only when an ASR has written it down.
TRANSCRIPT_LAG_MS = 700
# A network can bunch a detector's reports, so only such a knock is timed by their arrival.
KNOCK_MS = range(40, 201)
# A partial that begins this much later than the one before is of other speech.
LATER_SPEECH_MS = 500


def _lag_ms(said: UserText) -> int:
    return TRANSCRIPT_LAG_MS + duration_ms(said.text[:NEARBY_CHARS])


@dataclass
class TranscriptContexts:
    _state: State
    _ledger: Ledger
    _played: Callable[[], int]
    _now: Callable[[], int]
    _came_back: Callable[[float, float], bool]
    """Whether the bot's voice came back on the line, between so many seconds ago and so many."""
    _at_start: Callable[[], Playing] | None = None
    """What was playing as the latest speech began, until that speech has had a final."""
    _starts: int = 0
    """How often speech has begun since the last final."""
    _started_since_text: bool = False
    _bot_said: str = ""
    """Kept here, since the ledger forgets it at the user's first words."""

    @property
    def turn_so_far(self) -> str:
        """The user's words since the bot's last: a turn that was committed may yet be amended."""
        goes_on = self._state.floor.open_turn or not self._bot_spoke_last
        return self._ledger.users.last_text if goes_on else ""

    def words_so_far(self) -> str:
        """With the latest partial, if its final is still to come."""
        partial = self._ledger.users.partial
        return join_finals(self.turn_so_far, partial.text if partial else "")

    @property
    def _bot_spoke_last(self) -> bool:
        turn = self._state.playback.turn
        return bool(self._ledger.last_heard or (turn and turn.has_spoken))

    def speech_started(self) -> None:
        floor, wait = self._state.floor, self._state.policy.final_wait_ms * MS
        if not floor.taken and self._now() > floor.ended_at + wait:
            self._starts = 0  # No final is to come for the speech before.
        dip = floor.final_owed and self._now() < floor.ended_at + DIP_MS * MS
        if not (dip and self._at_start):  # Speech with dips is judged by how it first began.
            self._at_start = self._playing(DETECTOR_LAG_MS)
        self._starts += 1
        self._started_since_text = True

    def is_own_voice(self, said: UserText) -> bool:
        """Whether both its sound and its words are the bot's. Ask before `of`."""
        floor, began = self._state.floor, self._now() - self._age_ms(said) * MS
        # With no time of its own, it may be a slow ASR's words for the speech that awaits them.
        awaited = said.audio_ms is None and floor.final_owed
        user_spoke = floor.speaking or floor.ended_at > began or awaited
        if said.typed or (user_spoke and not self._began_before_speech(said)):
            return False
        words = units(spoken(said.text))
        if not (words and (echoed := units(fold(self._echoed(said))))):
            return False
        all_echoed = not beyond_echo(words, echoed, said.final)
        if not user_spoke:
            return all_echoed or is_run_of(words, echoed, said.final)
        # They may have chosen what the bot offered, and the ASR may have left the echo out.
        playing = replace(self._playing_as_it_began(said), noticed_after_ms=REACH_MS)
        return all_echoed and is_echo(words, playing, said.final)

    def of(self, said: UserText) -> Context:
        """Ask once for each transcript, before it is appended."""
        if said.typed:
            return Context(earlier_partial=self._earlier_partial(said))
        echoed = self._echoed(said) if self._began_before_speech(said) else ""
        playing = self._at_start() if echoed and self._at_start else self._playing_as_it_began(said)
        if playing.heard:  # An answer may begin over the question's last words.
            self._bot_said = playing.heard + playing.unheard * (len(playing.unheard) < LAST_CHARS)
        context = Context(
            playing,
            self._sound_ms(said),
            self._held_floor_ms,
            self._ledger.users.last_text if said.final or not self._starts else "",
            self._earlier_partial(said),
            self.turn_so_far,
            self._bot_said,
            echoed,
        )
        if said.text.strip():
            self._started_since_text = False
        if said.final:
            self._at_start, self._starts = None, 0
        return context

    def _age_ms(self, said: UserText) -> int:
        """How long ago its speech began, or may have."""
        ago = self._state.microphone.time_since(said.audio_ms)
        return _lag_ms(said) if ago is None else ago // MS

    def _began_before_speech(self, said: UserText) -> bool:
        """Whether it begins well before the first speech that the voice detector found in it."""
        state, began = self._state, self._now() - self._age_ms(said) * MS
        starts = (at for at, end in state.alignment.untranscribed if end >= began)
        first = next(starts, state.floor.started_at)
        return said.audio_ms is not None and began + DETECTOR_LAG_MS * MS < first

    def _echoed(self, said: UserText) -> str:
        """The bot's words that have come back on the line since it began, if it began in them."""
        age_ms = self._age_ms(said)
        if not self._came_back(age_ms / 1000, 0 if said.audio_ms is None else age_ms / 1000):
            return ""
        playing = self._playing(0)()
        if self._state.playback.turn:  # The echo of the turn before may not be over.
            earlier = self._ledger.last_heard[-NEARBY_CHARS:]
            playing = replace(playing, heard=f"{earlier} {playing.heard}")
        back_ms = age_ms + REACH_MS + POSITION_ERROR_MS
        first, last = playing.spoken_between(-back_ms, 2 * POSITION_ERROR_MS)
        return (playing.heard + playing.unheard)[first:last]

    def _playing_as_it_began(self, said: UserText) -> Playing:
        """Some ASRs report speech only with its first words, but say when those began."""
        state, read, noticed_at = self._state, self._at_start, self._state.floor.started_at
        if read is None:
            read, noticed_at = self._playing(_lag_ms(said)), self._now()
        playing, ago = read(), state.microphone.time_since(said.audio_ms)
        late_ms = 0 if ago is None else (noticed_at - self._now() + ago) // MS
        if late_ms <= DETECTOR_LAG_MS:
            return playing
        silent_ms = playing.silent_ms - late_ms
        return replace(playing, silent_ms=silent_ms, noticed_after_ms=DETECTOR_LAG_MS)

    def _playing(self, lag_ms: int) -> Callable[[], Playing]:
        """The place in the audio is fixed now. Its words are read later, when more have come."""
        playback = self._state.playback
        turn, playing = playback.turn, playback.phase == "playing"
        silent_ms = (self._now() - playback.last_audible) // MS
        last_words = self._ledger.last_heard[-NEARBY_CHARS:]
        if turn is None or turn.id not in self._ledger.turns:
            return lambda: Playing(last_words, "", silent_ms, lag_ms)
        played = self._played() if playing else turn.position.played
        record, silent_ms = self._ledger.turns[turn.id], 0 if turn.unplayed else silent_ms
        just_begun = self._now() - (record.timings.first_played or 0) < lag_ms * MS
        turn_before = last_words if just_begun and not (turn.for_user or turn.aside) else ""

        def read() -> Playing:
            at, speech = heard(self._state, turn, played).chars, record.speech
            before, after = speech[max(0, at - NEARBY_CHARS) : at], speech[at : at + NEARBY_CHARS]
            length_ms = self._state.duration(turn.received.bytes) // MS if turn.whole else 0
            # Only a fast voice is allowed for: to miss an answer costs more than to answer a nod.
            pace = max(1, duration_ms(speech) / length_ms) if length_ms else 1
            return Playing(before, after, silent_ms, lag_ms, pace, turn_before)

        return read

    @property
    def _held_floor_ms(self) -> int:
        floor = self._state.floor
        return max(0, floor.ended_at - floor.started_at) // MS if self._starts else 0

    def _sound_ms(self, said: UserText) -> int | None:
        floor = self._state.floor
        if floor.speaking or self._state.noise.ignored or not self._starts:
            return None
        if said.audio_ms is not None and (ended_ms := self._state.alignment.ended_ms) is not None:
            return ended_ms - said.audio_ms if ended_ms > said.audio_ms else None
        if (ago := self._state.microphone.time_since(said.audio_ms)) is not None and ago > 0:
            return ago // MS  # Its end is not known, but it cannot outlast the audio.
        knock = self._starts == 1 and self._held_floor_ms in KNOCK_MS
        return self._held_floor_ms if knock else None

    def _earlier_partial(self, said: UserText) -> str:
        partial, microphone = self._ledger.users.partial, self._state.microphone
        if partial is None:
            return ""
        by_level = not self._state.floor.has_detector and microphone.sound_began > partial.t
        later = self._started_since_text or by_level or said.typed
        if said.audio_ms is not None and partial.audio_ms is not None:
            later = said.audio_ms > partial.audio_ms + (0 if later else LATER_SPEECH_MS)
        return partial.text if later else ""
