"""Records a LiveKit Agents session: `Recorder(session, "calls.db")`, before `session.start`.

A turn is one speech handle. Session events tell of the user and of tools, the agent's nodes of text
and audio, and the audio output of playback.
"""
# ruff: noqa: E402

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from orchestrator.runtime.extras import need_extra

need_extra("livekit", "Recording a LiveKit bot", "livekit")

from livekit.agents import AgentSession, get_job_context, llm, stt
from livekit.agents.voice import agent_activity
from msgspec import Struct

from orchestrator.integrations.host.call import HostCall
from orchestrator.integrations.host.log import Destination
from orchestrator.integrations.host.turn import HostTurn, audio_bytes
from orchestrator.integrations.livekit.taps import Tap, before, unwrap, wrap
from turn_events.decisions import Reason

# A speech that is not done this long after its cut is holding up the next reply.
LINGERING_S = 0.25
# Resampling leaves a whole segment's position a little short of its audio.
ROUNDING = audio_bytes(0.1)

_CUTS: dict[str | None, Reason] = {
    "audio_activity": "barge_in",
    "user_turn": "barge_in",
    "programmatic": "interrupt",
}


class _Speech(Struct, eq=False):
    """What is known of one speech handle, beside its turn."""

    turn: HostTurn
    fixed: bool
    synthesized: bool = False
    lingering: bool = False
    segment_start: int = 0
    position_at: float = 0.0


class Recorder:
    """Listens to one session. `log` is an open log, or the place of one. `user` is for `forget`.

    A turn is one speech handle, with its tool rounds. Audio counts as received when it leaves
    `tts_node`, and as played by the position in `playback_finished`, or at a pause by the clock.
    Speech chunks are recorded only for `say`. A job closes the recorder as it shuts down.

    It reads a speech's interruption and context variable, which are private. It wraps the nodes
    of this session's agent, and `capture_frame`, `pause` and `resume` of its output.
    """

    def __init__(self, session: AgentSession, log: Destination, *, user: str = "") -> None:
        self._call = call = HostCall("livekit", log, user)
        self.session_id = call.log.session
        """The call's id in the log."""
        self._session = session
        self._loop = asyncio.get_running_loop()
        self._contained = call.log.contained
        self._speeches: dict[Any, _Speech] = {}
        self._playing: _Speech | None = None
        self._paused = False
        self._owed: HostTurn | None = None
        self._agent: Any = None
        self._output: Any = None
        self._output_listeners = {
            "playback_started": self._contained(self._playback_started),
            "playback_finished": self._contained(self._playback_finished),
        }
        self._contained(self._listen)()

    async def aclose(self) -> None:
        """End the recording if the session has not, and wait up to 5 s until it is stored."""
        await self._call.close("cancelled")

    def _listen(self) -> None:
        listeners: dict[str, Callable[[Any], None]] = {
            "user_state_changed": self._user_state_changed,
            "user_input_transcribed": self._transcribed,
            "conversation_item_added": self._item_added,
            "speech_created": self._speech_created,
            "tool_execution_updated": self._tool_updated,
            "error": self._error,
            "close": lambda event: self._call.end("error" if event.error else "closed"),
        }
        for name, listener in listeners.items():
            self._session.on(name, self._contained(listener))
        if job := get_job_context(required=False):
            job.add_shutdown_callback(self.aclose)

    # The user

    def _user_state_changed(self, event: Any) -> None:
        self._call.speaking(event.new_state == "speaking")
        self._expect_reply()

    def _transcribed(self, event: Any) -> None:
        self._call.transcript(event.transcript, final=event.is_final)
        self._expect_reply()

    def _item_added(self, event: Any) -> None:
        if getattr(event.item, "role", "") == "user":
            self._call.confirm_speculation()

    def _expect_reply(self) -> None:
        """LiveKit tells of no reply until the old speech is done, which would hide that wait."""
        finished = self._call.user_has_words and not self._call.user_speaking
        if finished and not self._owed and any(it.lingering for it in self._speeches.values()):
            self._owed = self._call.reply()

    # Speeches

    def _speech_created(self, event: Any) -> None:
        self._watch_agent(self._session.current_agent)
        self._watch_output(self._session.output.audio)
        # By then it is known whether the speech is scheduled, and its task has yet to run.
        self._loop.call_soon(self._contained(self._open), event)

    def _open(self, event: Any) -> None:
        handle, fixed = event.speech_handle, event.source == "say"
        if fixed:
            turn = self._call.say()
        elif not event.user_initiated:
            turn = self._call.unasked()
        elif self._owed:
            turn, self._owed = self._owed, None
        elif handle.scheduled:
            turn = self._call.reply()
        else:
            turn = self._call.speculate()
        turn.voiced = self._output is not None and self._session.output.audio_enabled
        self._speeches[handle] = _Speech(turn, fixed)
        if turn.voiced:
            before(self._output, "capture_frame", self._contained(self._captured))
        # No public event gives the moment of an interruption.
        handle._interrupt_fut.add_done_callback(self._contained(lambda _: self._cut(handle)))
        handle.add_done_callback(self._contained(self._done))

    def _cut(self, handle: Any) -> None:
        if speech := self._speeches.get(handle):
            # LiveKit gives no source when the user's turn cuts a speech that waits for its tool.
            by_words = speech.turn.called_tool and self._call.user_has_words
            source = "user_turn" if by_words else handle._interrupt_source
            speech.turn.cut(_CUTS.get(source, "superseded"))
            self._loop.call_later(LINGERING_S, self._contained(self._lingers), speech)

    def _lingers(self, speech: _Speech) -> None:
        speech.lingering = True
        self._expect_reply()

    def _done(self, handle: Any) -> None:
        turn = self._speeches.pop(handle).turn
        if turn.cut_by or turn.position < turn.accepted:
            turn.failed = not turn.cut_by
            turn.cleared()
        turn.settle()

    def _current(self) -> _Speech | None:
        """The speech whose task is running."""
        return self._speeches.get(agent_activity._SpeechHandleContextVar.get(None))

    def _tool_updated(self, event: Any) -> None:
        update = event.update
        if update.type == "tool_call_started":
            speech, tool = self._current(), update.function_call
            turn = speech.turn if speech else None
            self._call.tool_called(turn, tool.call_id, tool.name, tool.arguments)
        elif update.type == "tool_call_ended" and update.status == "cancelled":
            self._call.tool_withdrawn(update.call_id)
        elif update.type == "tool_call_ended":
            failed = update.status == "error"
            result = None if failed else update.message
            self._call.tool_answered(update.call_id, result, failed=failed)

    def _error(self, event: Any) -> None:
        cause = getattr(event.error, "error", event.error)
        is_asr = isinstance(event.source, stt.STT)
        self._call.fault("asr" if is_asr else "provider", event.source, cause)
        if (speech := self._current()) and not getattr(event.error, "recoverable", False):
            speech.turn.failed = True

    # The agent's nodes

    def _watch_agent(self, agent: Any) -> None:
        if agent is not self._agent:
            self._agent = agent
            self._tap(agent, "llm_node", self._llm_began)
            self._tap(agent, "tts_node", self._tts_began)
            self._tap(agent, "transcription_node", self._transcript_began)

    def _tap(self, agent: Any, name: str, began: Callable[[_Speech, Tap], None]) -> None:
        @self._contained
        def begin(tap: Tap) -> None:
            if speech := self._current():
                tap.fail = self._contained(partial(self._node_failed, agent, speech.turn))
                began(speech, tap)

        def node(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            tap = Tap()
            begin(tap)
            return tap.around(original(*args, **kwargs))

        wrap(agent, name, node)

    def _node_failed(self, agent: Any, turn: HostTurn, error: Exception) -> None:
        """A service reports its error to the session, but an application's own node does not."""
        if not turn.failed:
            turn.failed = True
            self._call.fault("provider", agent, error)

    def _llm_began(self, speech: _Speech, tap: Tap) -> None:
        turn = speech.turn

        def see(chunk: object) -> None:
            if isinstance(chunk, llm.ChatChunk):
                if chunk.usage:
                    turn.usage(chunk.usage.prompt_tokens, chunk.usage.completion_tokens)
                chunk = chunk.delta and chunk.delta.content
            if chunk and isinstance(chunk, str):
                turn.text(str(chunk))

        turn.requested()
        tap.see, tap.end = self._contained(see), self._contained(turn.generated)

    def _tts_began(self, speech: _Speech, tap: Tap) -> None:
        turn, speech.synthesized = speech.turn, True
        if self._output is not None and all(it.synthesized for it in self._speeches.values()):
            unwrap(self._output, "capture_frame")  # Every frame is seen here, so this saves CPU.

        def see(frame: Any) -> None:
            (turn.dropped if turn.cut_by else turn.audio)(audio_bytes(frame.duration))

        tap.see = self._contained(see)

    def _transcript_began(self, speech: _Speech, tap: Tap) -> None:
        if speech.fixed:
            tap.see = self._contained(lambda text: speech.turn.speech(str(text)))

    # The audio output

    def _watch_output(self, output: Any) -> None:
        if output is self._output:
            return
        for name, listener in self._output_listeners.items():
            if self._output is not None:
                self._output.off(name, listener)
            if output is not None:
                output.on(name, listener)
        self._output = output
        if output is not None:
            before(output, "pause", self._contained(self._pause))
            before(output, "resume", self._contained(self._resume))

    def _captured(self, frame: Any) -> None:
        """Audio that no TTS made, such as a stored greeting, is first seen here."""
        if (speech := self._current()) and not speech.synthesized:
            speech.turn.audio(audio_bytes(frame.duration))

    def _playback_started(self, event: Any) -> None:
        self._playing = self._speeches.get(self._session.current_speech)
        if self._playing and not self._paused:
            self._sound(self._playing)

    def _sound(self, speech: _Speech) -> None:
        speech.position_at = self._loop.time()
        self._call.start(speech.turn)

    def _pause(self) -> None:
        """The output gives no position for a pause, so the clock does."""
        self._paused = True
        if (speech := self._playing) and (turn := speech.turn).sounding:
            turn.played(turn.position + audio_bytes(self._loop.time() - speech.position_at))
            turn.stop("user_speech")

    def _resume(self) -> None:
        paused, self._paused = self._paused, False
        handle = self._session.current_speech
        if paused and self._playing and handle and not handle.interrupted:
            self._sound(self._playing)

    def _playback_finished(self, event: Any) -> None:
        speech = self._playing or self._speeches.get(self._session.current_speech)
        self._playing = None
        if speech is None:
            return
        turn = speech.turn
        position = speech.segment_start + audio_bytes(event.playback_position)
        if not event.interrupted and turn.accepted - position < ROUNDING:
            position = turn.accepted
        turn.played(position)
        speech.segment_start = turn.position
        if turn.cut_by:
            turn.cleared()
