"""One call from the page."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial

import anyio
import msgspec

from orchestrator.runtime.groups import first_of
from orchestrator.runtime.resampling import resampler
from orchestrator.runtime.session import Session
from orchestrator.transports.calls.audio import RemoteMicrophone, RemoteSpeaker
from orchestrator.transports.calls.call import converse
from orchestrator.transports.calls.draining import Drain
from orchestrator.transports.calls.line import Allowance, Line, decode
from orchestrator.transports.talk import messages as m
from orchestrator.transports.talk.transcript import Transcript
from turn_events.log.store import LogError

logger = logging.getLogger("orchestrator")

CONTROLS_PER_S = 2
BURST_CONTROLS = 30
AFTERWARDS_S = 120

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
    def __init__(
        self, session: Session, speaker: PageSpeaker, line: Line, mic_rate: int, recorded: bool
    ) -> None:
        self._line = line
        self._speaker = speaker
        self._session = session
        self._microphone = RemoteMicrophone(session, mic_rate)
        self._controls = Allowance(CONTROLS_PER_S, BURST_CONTROLS)
        self._recorded = recorded

    async def run(self, on_call: OnCall | None, drain: Drain) -> None:
        application = on_call and partial(on_call, self._session)
        await converse(self._session, self._listen, application, drain)
        self._line.send(m.Ended())
        with anyio.move_on_after(AFTERWARDS_S):
            await first_of(self._offer_erasure(), drain.begun.wait())

    async def _listen(self) -> None:
        transcript = Transcript(self._session, self._line.send)
        self._session.subscribe(transcript)
        self._line.send(m.Ready(self._session.id))
        while True:
            frame = await self._line.receive()
            if isinstance(frame, bytes):
                self._microphone.hear(frame)
            elif isinstance(message := decode(_DECODER, frame), m.Played):
                self._speaker.on_played(message)
                transcript.follow_playback()
            else:
                self._controls.spend()
                await self._obey(message)

    async def _obey(self, message: m.FromPage) -> None:
        session = self._session
        match message:
            case m.Typed(text) if text.strip():
                session.user_said(text)
            case m.Mute(muted):
                session.mute(muted)
            case m.Microphone(rate):
                self._microphone.set_rate(rate)
            case m.Decide(action, confirm):
                (session.confirm if confirm else session.decline)(action)
            case m.Report(comment):
                session.report(comment=comment)
                logger.warning("call %s: the user reported a reply", session.id)
            case m.Control("ask_for_person"):
                session.ask_for_person()
                logger.warning("call %s: the user asked for a person", session.id)
            case m.Control("hang_up"):
                session.interrupt()
                await session.hang_up()
            case m.Control("delete_history"):
                session.delete_history()
                self._line.send(m.Forgotten())
                await self._erase()
            case m.Control("withdraw_consent"):
                await self._erase()

    async def _offer_erasure(self) -> None:
        """People think of deleting a call once it is over."""
        while self._recorded:
            frame = await self._line.receive()
            match isinstance(frame, str) and decode(_DECODER, frame):
                case m.Control("delete_history" | "withdraw_consent"):
                    self._controls.spend()
                    self._line.send(m.Forgotten())
                    await self._erase()

    async def _erase(self) -> None:
        try:
            await self._session.withdraw_consent()
            self._recorded = False
        except LogError as error:
            logger.error("%s", error)
        self._line.send(m.Erased(whole=not self._recorded))
