"""Deliberate bugs. Each takes pytest's `monkeypatch`, and breaks the core until it is undone."""

from msgspec.structs import replace

from orchestrator.core import call, output, playback, step, tool_answers, turns, wire
from orchestrator.core.heard import Heard
from orchestrator.core.state import State
from orchestrator.ledger.history import History
from turn_events import CloseCall, Consent, RunTool, ToolCall


def end_at_turn_complete(patch):
    patch.setattr(wire, "_after_complete", lambda state, turn, at, follower: (at, "quiet"))


def lower_the_count_at_turn_complete(patch):
    """So a flush between an early turnComplete and its audio finds nothing to discard."""

    def pending(state):
        return [it for it in state.turns if it.settled is None and it.round.complete_at is None]

    def cut_all(state, reason, outcome="interrupted", keep=None):
        for turn in state.turns:
            if turn is not keep and (turn in pending(state) or turn.received or turn.settled):
                turns.cut(state, turn, reason, outcome)

    patch.setattr(State, "pending_turns", property(lambda state: len(pending(state))))
    patch.setattr(turns, "cut_all", cut_all)


def skip_the_generation_check(patch):
    attribute = output.attribute

    def to_the_live_turn(state, request):
        turn, refusal = attribute(state, request)
        live = [it for it in state.turns if it.live and it.reply.request]
        return (live[0], None) if refusal and request and live else (turn, refusal)

    patch.setattr(output, "attribute", to_the_live_turn)


def count_unheard_text_as_heard(patch):
    patch.setattr(turns, "heard", lambda state, turn: Heard(turn.text_chars, False, 0))


def store_unheard_text(patch):
    """The decisions stay right, so only the simulator's own truth can show it."""
    settle = History.settle
    patch.setattr(
        History, "settle", lambda self, turn, all, _, *rest: settle(self, turn, all, all, *rest)
    )


def leave_the_speaker_playing(patch):
    patch.setattr(turns, "silence", lambda state, turn, reason: None)


def send_a_cue_while_the_old_turn_has_the_wire(patch):
    def entry(state):
        while state.wire:
            wire.release(state, "next_turn")
        return "ready"

    patch.setattr(wire, "entry", entry)


def start_over_the_user(patch):
    advance = playback.advance

    def deaf(state):
        advance(state)
        if state.playback.turn is None:
            playback._hand_over(state)

    patch.setattr(playback, "advance", deaf)


def run_a_cut_turns_tool(patch):
    answer = tool_answers.answer

    def run_anyway(state, name, reason, **options):
        if reason != "turn_cancelled":
            return answer(state, name, reason, **options)
        state.decisions.append(RunTool(name, turn=state.calls[name].turn.id, reason="tool_call"))
        return None

    patch.setattr(tool_answers, "answer", run_anyway)


def run_a_repeated_call_again(patch):
    on_call = step.HANDLERS[ToolCall]

    def forgetful(state, event):
        state.recent_calls.clear()
        if earlier := state.calls.pop(event.call, None):
            earlier.turn.open_calls -= 1
        on_call(state, event)

    patch.setitem(step.HANDLERS, ToolCall, forgetful)


def take_any_answer_as_a_yes(patch):
    on_consent = step.HANDLERS[Consent]
    patch.setitem(
        step.HANDLERS, Consent, lambda state, event: on_consent(state, replace(event, answer="yes"))
    )


def never_truncate(patch):
    patch.setattr(turns, "_truncate", lambda state, turn, reason: None)


def wait_for_ever_for_turn_complete(patch):
    patch.setattr(wire, "_without_complete", lambda state, turn, follower: (1 << 61, "no_output"))


def hang_up_at_once(patch):
    def advance(state):
        if state.closing_since is not None and not state.closed:
            state.closed = True
            state.decisions.append(CloseCall(reason="drained"))

    patch.setattr(call, "advance", advance)
