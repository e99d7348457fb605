"""Follows turns through a Pipecat pipeline.

Frames carry no turn id, so a turn is known by where its frames are: the LLM answers one context at
a time, and the output transport receives and plays in order.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, Literal

from pipecat.frames import frames as f
from pipecat.metrics.metrics import LLMUsageMetricsData
from pipecat.observers.base_observer import FramePushed
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregator
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.llm_service import LLMService
from pipecat.services.stt_service import STTService
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_output import BaseOutputTransport

from orchestrator.integrations.host.call import MAX_OPEN, HostCall
from orchestrator.integrations.host.turn import HostTurn, audio_bytes
from orchestrator.providers.network.messages import remember
from orchestrator.text.script import join_finals

# The transport may keep back less than one of its chunks, and then discard it.
UNSENT_TAIL = audio_bytes(0.1)

Rule = tuple[type, type, Callable[[FramePushed], None]]
"""A kind of processor, a kind of frame, and what to do when they meet."""


class Follower:
    def __init__(self, call: HostCall) -> None:
        self.ending: Literal["closed", "cancelled"] = "closed"
        self._call = call
        self._has_vad = False
        self._owed: dict[object, HostTurn] = {}
        """Replies whose context has yet to reach the LLM, by its frame."""
        self._asked: deque[HostTurn] = deque(maxlen=MAX_OPEN)
        self._generating: HostTurn | None = None
        self._tool_caller: HostTurn | None = None
        self._turn_of: dict[object, HostTurn] = {}
        """By a response's first frame, and by a TTS context."""
        self._says: deque[tuple[str, HostTurn]] = deque(maxlen=MAX_OPEN)
        self._arriving: HostTurn | None = None
        self._saying: HostTurn | None = None
        self._last_sentence = ""
        self._queued: deque[tuple[HostTurn, int]] = deque()
        """The transport's unplayed audio, in runs of one turn's bytes."""

    def pushed_by(self) -> list[Rule]:
        """These see a frame once, however far it is passed on."""
        return [
            (BaseOutputTransport, f.TTSAudioRawFrame, self._written),
            (BaseOutputTransport, f.BotStartedSpeakingFrame, self._bot_started),
            (BaseOutputTransport, f.BotStoppedSpeakingFrame, self._bot_stopped),
            (LLMUserAggregator, f.LLMContextFrame, self._reply_owed),
            (LLMService, f.LLMFullResponseStartFrame, self._response_started),
            (LLMService, f.LLMTextFrame, self._text),
            (LLMService, f.LLMFullResponseEndFrame, self._response_ended),
            (object, f.VADUserStartedSpeakingFrame, self._vad),
            (object, f.VADUserStoppedSpeakingFrame, self._vad),
            (object, f.ProposedUserStartedSpeakingFrame, self._user_started),
            (object, f.UserStartedSpeakingFrame, self._user_started),
            (object, f.ProposedUserStoppedSpeakingFrame, self._user_stopped),
            (object, f.UserStoppedSpeakingFrame, self._user_stopped),
            (object, f.InterimTranscriptionFrame, self._transcript),
            (object, f.TranscriptionFrame, self._transcript),
            (object, f.InterruptionFrame, self._interrupted),
            (object, f.UserTurnResponseCancelFrame, self._response_cancelled),
            (object, f.FunctionCallsStartedFrame, self._tools_called),
            (object, f.FunctionCallResultFrame, self._tool_answered),
            (object, f.FunctionCallCancelFrame, self._tool_cancelled),
            (object, f.MetricsFrame, self._metrics),
            (object, f.ErrorFrame, self._error),
            (object, f.CancelFrame, self._cancelled),
        ]

    def pushed_to(self) -> list[Rule]:
        return [
            (LLMService, f.LLMContextFrame, self._requested),
            (TTSService, f.TTSSpeakFrame, self._say),
            (BaseOutputTransport, f.LLMFullResponseStartFrame, self._response_arrives),
            (BaseOutputTransport, f.AggregatedTextFrame, self._speech),
            (BaseOutputTransport, f.TTSAudioRawFrame, self._audio),
            (BaseOutputTransport, f.TTSStoppedFrame, self._say_delivered),
            (BaseOutputTransport, f.LLMFullResponseEndFrame, self._response_delivered),
            (BaseOutputTransport, f.InterruptionFrame, self._cleared),
        ]

    # The user

    def _vad(self, data: FramePushed) -> None:
        self._has_vad = True
        self._call.speaking(isinstance(data.frame, f.VADUserStartedSpeakingFrame))

    def _user_started(self, data: FramePushed) -> None:
        if not self._has_vad and data.direction is FrameDirection.DOWNSTREAM:
            self._call.speaking(True)

    def _user_stopped(self, data: FramePushed) -> None:
        if not self._has_vad:
            self._call.speaking(False)
        if isinstance(data.frame, f.UserStoppedSpeakingFrame):
            self._call.confirm_speculation()

    def _transcript(self, data: FramePushed) -> None:
        self._call.transcript(data.frame.text, final=isinstance(data.frame, f.TranscriptionFrame))

    def _interrupted(self, data: FramePushed) -> None:
        if data.direction is FrameDirection.DOWNSTREAM:  # Its twin goes the other way.
            by_user = self._call.user_speaking or isinstance(data.source, LLMUserAggregator)
            self._tool_caller = None
            self._says.clear()
            for turn in self._call.turns:
                turn.cut("barge_in" if by_user else "interrupt")

    def _response_cancelled(self, data: FramePushed) -> None:
        if turn := self._call.speculation:
            turn.abandon("superseded")

    # The LLM

    def _reply_owed(self, data: FramePushed) -> None:
        """The turn opens here, since a pipeline that is stuck never gets it to the LLM."""
        call = self._call
        turn = call.speculate() if data.frame.speculation else call.reply()
        remember(self._owed, data.frame.id, turn, MAX_OPEN)

    def _requested(self, data: FramePushed) -> None:
        caller, self._tool_caller = self._tool_caller, None
        turn = self._owed.pop(data.frame.id, None)
        if turn is None:
            turn = self._call.after_tools(caller) if caller else self._call.reply()
        self._asked.append(turn)
        turn.requested()

    def _response_started(self, data: FramePushed) -> None:
        while len(self._asked) > 1 and self._asked[0].cut_by:
            self._asked.popleft()
        turn = self._generating = self._asked.popleft() if self._asked else self._call.unasked()
        turn.voiced = not data.frame.skip_tts
        remember(self._turn_of, data.frame.id, turn, MAX_OPEN)

    def _text(self, data: FramePushed) -> None:
        if self._generating:
            self._generating.text(data.frame.text)

    def _response_ended(self, data: FramePushed) -> None:
        if self._generating:
            self._generating.generated()

    def _metrics(self, data: FramePushed) -> None:
        for measured in data.frame.data:
            if isinstance(measured, LLMUsageMetricsData) and self._generating:
                tokens = measured.value
                self._generating.usage(tokens.prompt_tokens, tokens.completion_tokens)

    def _tools_called(self, data: FramePushed) -> None:
        if data.direction is FrameDirection.DOWNSTREAM:
            turn = self._tool_caller = self._generating
            for tool in data.frame.function_calls:
                self._call.tool_called(turn, tool.tool_call_id, tool.function_name, tool.arguments)

    def _tool_answered(self, data: FramePushed) -> None:
        frame = data.frame
        if frame.properties is None or frame.properties.is_final:
            result = None if frame.error else frame.result
            self._call.tool_answered(frame.tool_call_id, result, failed=bool(frame.error))

    def _tool_cancelled(self, data: FramePushed) -> None:
        self._call.tool_withdrawn(data.frame.tool_call_id)

    def _error(self, data: FramePushed) -> None:
        source = data.frame.processor or data.source
        part: Literal["asr", "provider"] = "asr" if isinstance(source, STTService) else "provider"
        self._call.fault(part, source, data.frame.exception)
        if isinstance(source, LLMService) and self._generating:
            self._generating.failed = True

    def _cancelled(self, data: FramePushed) -> None:
        self.ending = "cancelled"

    # What reaches the transport

    def _say(self, data: FramePushed) -> None:
        if text := data.frame.text.strip():
            self._says.append((text, self._call.say()))

    def _response_arrives(self, data: FramePushed) -> None:
        self._arriving = self._turn_of.pop(data.frame.id, self._generating)

    def _speech(self, data: FramePushed) -> None:
        frame = data.frame
        if isinstance(frame, f.TTSTextFrame) or not frame.will_be_spoken:
            return
        text = frame.text.strip()
        if frame.context_id not in self._turn_of and self._says and text in self._says[0][0]:
            self._saying = self._says.popleft()[1]
            remember(self._turn_of, frame.context_id, self._saying, MAX_OPEN)
        turn = self._owner(frame)
        earlier, self._last_sentence = self._last_sentence if turn.speech_chars else "", text
        turn.speech(join_finals(earlier, text).removeprefix(earlier))

    def _audio(self, data: FramePushed) -> None:
        turn, size = self._owner(data.frame), _size(data.frame)
        turn.audio(size)
        if self._queued and self._queued[-1][0] is turn:
            size += self._queued.pop()[1]
        self._queued.append((turn, size))

    def _owner(self, frame: Any) -> HostTurn:
        if turn := self._turn_of.get(frame.context_id):
            return turn
        turn = self._arriving or self._outside_a_response(frame)
        if frame.context_id is not None:
            remember(self._turn_of, frame.context_id, turn, MAX_OPEN)
        return turn

    def _outside_a_response(self, frame: Any) -> HostTurn:
        turn = self._saying
        if turn and not turn.settled and frame.context_id is None:
            return turn  # Such as the silence that a TTS can add to its speech.
        if self._says:  # Its words come after its audio, if at all.
            turn = self._says.popleft()[1]
        elif turn is None or turn.ended:
            turn = self._call.unasked()
        self._saying = turn
        return turn

    def _say_delivered(self, data: FramePushed) -> None:
        if self._saying and self._turn_of.get(data.frame.context_id, self._saying) is self._saying:
            self._saying.settle()

    def _response_delivered(self, data: FramePushed) -> None:
        turn, self._arriving = self._arriving, None
        if turn:
            turn.settle()

    # What the transport plays

    def _bot_started(self, data: FramePushed) -> None:
        if self._queued:
            self._call.start(self._queued[0][0])

    def _written(self, data: FramePushed) -> None:
        self._play(_size(data.frame))

    def _bot_stopped(self, data: FramePushed) -> None:
        if len(self._queued) == 1:
            turn, left = self._queued[0]
            if turn.sounding and left <= UNSENT_TAIL:
                self._play(left)

    def _play(self, size: int) -> None:
        while size and self._queued:
            turn, left = self._queued.popleft()
            taken = min(size, left)
            size -= taken
            if left > taken:
                self._queued.appendleft((turn, left - taken))
            self._call.start(turn)
            turn.played(turn.position + taken)

    def _cleared(self, data: FramePushed) -> None:
        queued = [turn for turn, _ in self._queued]
        self._queued.clear()
        self._arriving = None
        for turn in (*queued, *(turn for turn in self._call.turns if turn.cut_by)):
            turn.abandon("interrupt")


def _size(frame: Any) -> int:
    return audio_bytes(len(frame.audio) / (2 * frame.num_channels * frame.sample_rate))
