"""One call from the page."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio
import msgspec

from orchestrator.errors import SessionClosed
from orchestrator.runtime.groups import first_of, task_group
from orchestrator.runtime.resampling import resampler
from orchestrator.runtime.session import Session
from orchestrator.transports.calls.audio import RemoteMicrophone, RemoteSpeaker
from orchestrator.transports.calls.call import converse
from orchestrator.transports.calls.draining import Drain
from orchestrator.transports.calls.line import Allowance, Gone, Line, decode
from orchestrator.transports.talk import messages as m
from orchestrator.transports.talk.transcript import Transcript
from turn_events.log.store import LogError

logger = logging.getLogger("orchestrator")

MAX_CONTROLS_PER_S = 2
"""Buttons and typed messages a second, in bursts of 30. More ends the call as a `flood`."""
BURST_CONTROLS = 30

OnCall = Callable[[Session], Awaitable[object]]

_DECODER: msgspec.json.Decoder[m.FromPage] = msgspec.json.Decoder(m.FromPage)


class PageSpeaker(RemoteSpeaker):
    """The page plays at the rate that it was served with, which a call's own bot may not have."""

    def __init__(self, rate: int, page_rate: int, line: Line) -> None:
        super().__init__(rate)
        self._page_rate = page_rate
        self._line = line
        self._resample, self._page_bytes = resampler(rate, page_rate), 0

    def on_played(self, played: m.Played) -> None:
        at_end = played.bytes >= self._page_bytes
        own_bytes = self._sent if at_end else played.bytes * self.rate // self._page_rate
        self.report(played.stretch, own_bytes)

    def _send_audio(self, pcm: bytes, end: int) -> None:
        if pcm := self._resample(pcm):
            self._page_bytes += len(pcm)
            self._line.send(pcm)

    def _send_clear(self) -> None:
        self._resample, self._page_bytes = resampler(self.rate, self._page_rate), 0
        self._line.send(m.Clear(self.stretch))


class PageCall:
    """The line is read beside the session, so the page gets answers while the session closes."""

    def __init__(
        self, session: Session, speaker: PageSpeaker, line: Line, mic_rate: int, receipt: str
    ) -> None:
        self._line = line
        self._speaker = speaker
        self._session = session
        self._receipt = receipt
        self._microphone = RemoteMicrophone(session, mic_rate)
        self._controls = Allowance(MAX_CONTROLS_PER_S, BURST_CONTROLS)
        self._recording = bool(receipt)
        self._erasing = False
        self._user_messages = 0
        self._opened, self._line_failed = anyio.Event(), anyio.Event()
        self._failure: Exception = Gone()

    async def run(self, on_call: OnCall | None, drain: Drain) -> None:
        async def hold_call() -> None:
            application = on_call and partial(on_call, self._session)
            await converse(self._session, self._attend, application, drain)
            self._line.send(m.Ended())

        await first_of(hold_call(), self._read())

    async def _attend(self) -> None:
        """This runs within the session, which ends according to how the line failed."""
        self._transcript = Transcript(self._session, self._show)
        self._session.subscribe(self._transcript)
        self._line.send(m.Ready(self._session.id, self._receipt))
        self._opened.set()
        await self._line_failed.wait()
        raise self._failure

    def _show(self, message: m.Message) -> None:
        self._user_messages += isinstance(message, m.User)
        self._line.send(message)

    async def _read(self) -> None:
        await self._opened.wait()
        async with task_group() as self._slow_work:
            try:
                while True:
                    self._take(await self._line.receive())
            except Exception as error:
                self._failure = error
                self._line_failed.set()
            await anyio.sleep_forever()

    def _take(self, frame: str | bytes) -> None:
        """It never waits, or the call would be deaf meanwhile."""
        if isinstance(frame, bytes):
            self._microphone.hear(frame)
        elif isinstance(message := decode(_DECODER, frame), m.Played):
            self._speaker.on_played(message)
            self._transcript.follow_playback()
        elif isinstance(message, m.Alive):
            self._answer(message, True)
        else:
            self._controls.spend()
            try:
                self._obey(message)
            except SessionClosed:
                self._answer(message, False)

    def _answer(self, request: m.Request, done: bool) -> None:
        if request.id:
            self._line.send(m.Answer(request.id, done))

    def _obey(self, request: m.Request) -> None:
        session, done = self._session, True
        match request:
            case m.Typed(text):
                earlier = self._user_messages
                if text.strip():
                    session.user_said(text)
                done = self._user_messages > earlier  # A call that is hanging up takes no words.
            case m.Mute(muted):
                session.mute(muted)
            case m.Microphone(rate):
                self._microphone.set_rate(rate)
            case m.Decide(number, confirm):
                done = any(it.id == number and it.state == "proposed" for it in session.actions)
                (session.confirm if confirm else session.decline)(number)
            case m.Report(turn, comment):
                self._report(turn, comment)
            case m.Control("ask_for_person"):
                session.ask_for_person()
                logger.warning("call %s: the user asked for a person", session.id)
            case m.Control("hang_up"):
                session.interrupt()
                self._slow_work.start_soon(self._hang_up)
            case m.Control("delete_history" | "withdraw_consent" as control):
                if control == "delete_history":
                    self._forget()
                self._slow_work.start_soon(self._erase, request)
                return
        self._answer(request, done)

    def _report(self, turn: int, comment: str) -> None:
        """With no record of the call, the warning is all that the operator will have."""
        self._session.report(turn, comment)
        words = f": {self._transcript.replies.get(turn, '')!r}, with the comment {comment!r}"
        quoted = "" if self._recording else words
        logger.warning("call %s: the user reported a reply%s", self._session.id, quoted)

    async def _hang_up(self) -> None:
        with suppress(SessionClosed):
            await self._session.hang_up()

    def _forget(self) -> None:
        with suppress(SessionClosed):  # Then no model will be told of it in any case.
            self._session.delete_history()
        self._transcript.replies.clear()
        self._line.send(m.Forgotten())

    async def _erase(self, request: m.Request) -> None:
        """One at a time, since each attempt on a locked store holds a thread for seconds."""
        erased = False
        if not self._erasing:
            self._recording, self._erasing = False, True
            try:
                await self._session.withdraw_consent()
                erased = True
            except LogError as error:
                logger.error("%s", error)
            self._erasing = False
        self._answer(request, erased)
