"""The state of a call: its settings, its machines, and which of them takes each input."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict

from orchestrator.core.admission import Admissions
from orchestrator.core.alignment import Alignment
from orchestrator.core.attribution.by_request import ByRequest
from orchestrator.core.attribution.by_timing import ByTiming
from orchestrator.core.attribution.interface import Attribution
from orchestrator.core.attribution.transcripts import WithTranscripts
from orchestrator.core.call import Call
from orchestrator.core.connection import Connection
from orchestrator.core.debt import Debt
from orchestrator.core.endpointing import Endpointing
from orchestrator.core.floor import Floor
from orchestrator.core.keypad import Keypad
from orchestrator.core.machine import NEVER, ONLY_COUNTS, Change, Machine
from orchestrator.core.microphone import Microphone
from orchestrator.core.noise import Noise
from orchestrator.core.output import Output
from orchestrator.core.playback import Playback
from orchestrator.core.policy import read_policy
from orchestrator.core.queue import Queue
from orchestrator.core.recovery import Recovery
from orchestrator.core.replies import Replies
from orchestrator.core.requests import Requests
from orchestrator.core.screening import Screening
from orchestrator.core.synthesis import Synthesis
from orchestrator.core.tools.actions import Actions
from orchestrator.core.tools.calls import ToolCalls
from orchestrator.core.turns import Turns
from turn_events import inputs
from turn_events.base import Input
from turn_events.decisions import Decision


class State:
    """A call before any input, `start` included. Raises `ValueError` if its policy is not valid."""

    def __init__(self, start: inputs.SessionStarted) -> None:
        self.start = start
        self.policy = read_policy(start.policy)
        self.declarations = start.tools
        self.traits = start.traits

        # `step` writes these three.
        self.now = 0
        self.wake = NEVER
        """No deadline is earlier than this. `next_deadline` gives the exact one."""
        self.decisions: list[Decision] = []
        """Those of the input in hand."""

        self.timed: list[Machine] = []
        """Each machine that has deadlines adds itself. In a tie, the one made first goes first."""
        self.playback = Playback(self)
        self.attribution: Attribution = _attribution_for(self.traits)(self)
        self.replies = Replies(self)
        self.tool_calls = ToolCalls(self)
        self.actions = Actions(self)
        self.connection = Connection(self)
        self.floor = Floor(self)
        self.alignment = Alignment(self)
        self.screening = Screening(self)
        self.endpointing = Endpointing(self)
        self.noise = Noise(self)
        self.keypad = Keypad(self)
        self.debt = Debt(self)
        self.queue = Queue(self)
        self.call = Call(self)
        self.turns = Turns(self)
        self.requests = Requests(self)
        self.synthesis = Synthesis(self)
        self.output = Output(self)
        self.microphone = Microphone(self)
        self.admissions = Admissions(self)
        self.recovery = Recovery(self)

        self.handlers: dict[type[Input], Callable[[Any], Change]] = {
            inputs.SessionStarted: _just_recorded,
            inputs.SessionEnded: self.call.on_ended,
            inputs.Timer: self.call.on_timer,
            inputs.Stall: self.call.on_stall,
            inputs.Fault: self.recovery.on_fault,
            inputs.Cue: self.queue.on_cue,
            inputs.Say: self.queue.on_say,
            inputs.Changed: self.on_changed,
            inputs.KeysWanted: self.keypad.on_wanted,
            inputs.AppEvent: _just_recorded,
            inputs.Flush: self.call.on_flush,
            inputs.Interrupt: self.call.on_interrupt,
            inputs.HangUp: self.call.on_hang_up,
            inputs.ClientRequest: _just_recorded,
            inputs.MicAudio: self.microphone.on_audio,
            inputs.VideoFrame: _just_recorded,
            inputs.Mute: self.microphone.on_mute,
            inputs.UserControl: self.call.on_user_control,
            inputs.KeyPressed: self.keypad.on_key,
            inputs.SpeechStarted: self.floor.on_speech_started,
            inputs.SpeechEnded: self.floor.on_speech_ended,
            inputs.UserText: self.floor.on_text,
            inputs.OwnVoice: _just_recorded,
            inputs.TurnEstimate: self.endpointing.on_estimate,
            inputs.Connected: self.connection.on_connected,
            inputs.Disconnected: self.connection.on_disconnected,
            inputs.SwitchFailed: self.connection.on_switch_failed,
            inputs.GoAway: self.connection.on_go_away,
            inputs.Admitted: self.admissions.on_admitted,
            inputs.ReplyStarted: self.replies.on_started,
            inputs.Thinking: self.output.on_thinking,
            inputs.TextChunk: self.output.on_text,
            inputs.SpeechChunk: self.output.on_speech_chunk,
            inputs.AudioChunk: self.output.on_audio,
            inputs.WordTiming: self.synthesis.on_word_timing,
            inputs.Miscorrelated: self.output.on_miscorrelated,
            inputs.GenerationComplete: self.attribution.on_generation_complete,
            inputs.TurnComplete: self.attribution.on_turn_complete,
            inputs.ProviderInterrupted: self.attribution.on_interrupted,
            inputs.Usage: self.attribution.on_usage,
            inputs.RequestFailed: self.attribution.on_failed,
            inputs.ToolCall: self.tool_calls.on_call,
            inputs.ToolWithdrawn: self.tool_calls.on_withdrawn,
            inputs.ToolResult: self.tool_calls.on_result,
            inputs.ReadBackChecked: self.actions.on_checked,
            inputs.Consent: self.actions.on_consent,
            inputs.ActionControl: self.actions.on_control,
            inputs.Claimed: self.actions.on_claimed,
            inputs.ActionRestored: self.actions.on_restored,
            inputs.ContextAdded: _just_recorded,
            inputs.LeftOut: _just_recorded,
            inputs.Summarized: _just_recorded,
            inputs.Remembered: _just_recorded,
            inputs.Played: self.playback.on_played,
        }

    def on_changed(self, change: inputs.Changed) -> None:
        self.policy = read_policy(asdict(self.policy) | change.policy)
        self.declarations = self.declarations if change.tools is None else change.tools
        if change.instructions is not None or change.tools is not None:
            self.actions.on_steered(by_tool=change.by_tool)
        self.connection.on_changed(change)

    def decide(self, decision: Decision) -> None:
        self.decisions.append(decision)

    def duration(self, audio_bytes: int) -> int:
        """How long this much of the bot's audio plays."""
        return audio_bytes * 500_000 // self.start.sample_rate

    def audio_bytes(self, ms: int) -> int:
        return ms * self.start.sample_rate // 1000 * 2


def _attribution_for(traits: inputs.Traits) -> type[Attribution]:
    if traits.has_ids:
        return ByRequest
    return WithTranscripts if traits.starts_replies else ByTiming


def _just_recorded(event: Input) -> Change:
    return ONLY_COUNTS
