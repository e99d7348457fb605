"""Deliberate bugs. Each takes pytest's `monkeypatch`, and breaks the core until it is undone."""

from msgspec.structs import replace

from orchestrator.core import turns
from orchestrator.core.attribution import settling
from orchestrator.core.attribution.by_request import ByRequest
from orchestrator.core.attribution.by_timing import ByTiming
from orchestrator.core.attribution.interface import Owner
from orchestrator.core.call import Call
from orchestrator.core.debt import Debt
from orchestrator.core.heard import Heard
from orchestrator.core.noise import Noise
from orchestrator.core.playback import Playback
from orchestrator.core.queue import Queue
from orchestrator.core.replies import Replies
from orchestrator.core.screening import Screening
from orchestrator.core.tools import calls
from orchestrator.core.tools.actions import Actions
from orchestrator.core.tools.calls import ToolCalls
from orchestrator.core.turns import Turns
from orchestrator.ledger.history import History
from orchestrator.text import verdicts
from orchestrator.text.script import fold, units
from turn_events import CloseCall, RunTool


def end_at_turn_complete(patch):
    patch.setattr(settling, "_after_complete", lambda state, turn, at, follower: (at, "quiet"))


def lower_the_count_at_turn_complete(patch):
    """So a flush between an early turnComplete and its audio finds nothing to discard."""

    def pending(self):
        unsettled = (it for it in self.current if it.delivery != "settled")
        return [it for it in unsettled if it.timing.round.complete_at is None]

    def cut_all(self, reason, outcome="interrupted", keep=()):
        for turn in self.current:
            noticed = turn in pending(self) or turn.received.bytes or turn.settled_by
            if turn not in keep and noticed:
                self.cut(turn, reason, outcome)

    patch.setattr(Turns, "pending", property(lambda self: len(pending(self))))
    patch.setattr(Turns, "cut_all", cut_all)


def skip_the_generation_check(patch):
    owner = ByRequest.owner

    def the_wanted_turn(self, request):
        found = owner(self, request)
        asked = [it for it in self.state.turns.current if it.playable and it.reply.attempt.request]
        return Owner(asked[0]) if found.refusal and asked else found

    patch.setattr(ByRequest, "owner", the_wanted_turn)


def count_unheard_text_as_heard(patch):
    patch.setattr(turns, "heard", lambda state, turn: Heard(turn.received.chars, False, 0))


def store_unheard_text(patch):
    """The decisions stay right, so only the simulator's own truth can show it."""
    settle = History.settle
    patch.setattr(
        History, "settle", lambda self, turn, all, _, *rest: settle(self, turn, all, all, *rest)
    )


def leave_the_speaker_playing(patch):
    patch.setattr(Playback, "stop", lambda self, turn, reason: None)


def send_a_cue_while_the_old_turn_has_the_stream(patch):
    def may_send(self):
        while self.stream:
            self.release("next_turn")
        return "ready"

    patch.setattr(ByTiming, "may_send", may_send)


def start_over_the_user(patch):
    advance = Playback.advance

    def deaf(self):
        return advance(self) or (self.turn is None and self._hand_over())

    patch.setattr(Playback, "advance", deaf)


def run_a_cut_turns_tool(patch):
    answer = ToolCalls.answer

    def run_anyway(self, name, reason, **options):
        if reason != "turn_cancelled":
            return answer(self, name, reason, **options)
        return self.state.decide(RunTool(name, turn=self.open[name].turn.id, reason="tool_call"))

    patch.setattr(ToolCalls, "answer", run_anyway)


def run_a_repeated_call_again(patch):
    on_call = ToolCalls.on_call

    def forgetful(self, event):
        self.recent.clear()
        if earlier := self.open.pop(event.call, None):
            earlier.turn.tools.open -= 1
        on_call(self, event)

    patch.setattr(ToolCalls, "on_call", forgetful)


def take_any_answer_as_a_yes(patch):
    on_consent = Actions.on_consent
    patch.setattr(
        Actions, "on_consent", lambda self, it: on_consent(self, replace(it, answer="yes"))
    )


def never_truncate(patch):
    patch.setattr(Replies, "truncate", lambda self, turn, reason: None)


def wait_for_ever_for_turn_complete(patch):
    patch.setattr(
        settling, "_without_complete", lambda state, turn, follower: (1 << 61, "no_output")
    )


def hang_up_at_once(patch):
    def advance(self):
        if self.phase == "closing":
            self.phase = "closed"
            self.state.decide(CloseCall(reason="drained"))

    patch.setattr(Call, "advance", advance)


# Invariant 14: the caller is heard


def take_an_answer_for_a_backchannel(patch):
    patch.setattr(verdicts, "_near_question_end", lambda *_: False)


def drop_an_ok_after_the_bot_has_finished(patch):
    patch.setattr(Screening, "_nods_along", lambda self, began_at: True)


def judge_each_final_by_itself(patch):
    """So "oh oh / seven" loses its zeros."""
    patch.setattr(Screening, "forget_old_murmurs", lambda self, **_: setattr(self, "murmurs", 0))


def let_new_speech_replace_a_lost_final(patch):
    patch.setattr(verdicts, "_revises", lambda text, partial: True)


def take_any_of_the_bots_words_for_an_echo(patch):
    def anywhere(words, playing, final):
        return " ".join(words) in " ".join(units(fold(playing.heard + playing.unheard)))

    patch.setattr(verdicts, "is_echo", anywhere)
    patch.setattr(verdicts, "_follows_question", lambda playing: False)


def take_an_echo_for_words(patch):
    patch.setattr(verdicts, "is_echo", lambda words, playing, final: False)


def believe_a_stale_partial(patch):
    patch.setattr(verdicts, "_is_stale", lambda words, previous: False)


def believe_words_that_cannot_fit(patch):
    patch.setattr(verdicts, "_fits", lambda words, sound_ms: True)


def talk_over_speech_with_no_transcript(patch):
    patch.setattr(Noise, "on_empty_transcript", lambda self: None)


# Invariant 15: the caller is answered


def ask_to_wait_only_once(patch):
    deadlines = Debt.deadlines
    patch.setattr(Debt, "deadlines", lambda self: () if self.told_to_wait else deadlines(self))


def owe_nothing_for_a_users_turn(patch):
    patch.setattr(Debt, "incur", lambda self: None)


def keep_a_late_result_quiet(patch):
    patch.setattr(calls, "_SPOKEN_OVER", ())


def ask_to_wait_after_the_result(patch):
    patch.setattr(Debt, "on_tool_result", lambda self: None)


def say_a_tools_words_after_its_turn(patch):
    on_say = Queue.on_say
    patch.setattr(Queue, "on_say", lambda self, say: on_say(self, replace(say, aside=False)))


def keep_the_history_in_the_order_asked(patch):
    patch.setattr(History, "go_on_speaking", lambda self, turn, heard, **_: None)


# Invariant 16: noise has a budget


def renew_the_budget_at_every_sound(patch):
    patch.setattr(Noise, "admits_sound", lambda self: True)


def never_end_an_unbroken_sound(patch):
    patch.setattr(Noise, "deadlines", lambda self: ())


def take_noise_for_activity(patch):
    """So it keeps the idle prompt away."""
    on_sound_ended = Noise.on_sound_ended

    def active(self):
        on_sound_ended(self)
        self.state.call.note_activity()

    patch.setattr(Noise, "on_sound_ended", active)
