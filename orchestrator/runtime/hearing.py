"""The user's way in: microphone, voice detector and ASR, and the verdict on each transcript."""

from collections.abc import Callable

from msgspec.structs import replace

from orchestrator.core.machine import MS
from orchestrator.ledger.ledger import Ledger
from orchestrator.runtime.bot import Bot
from orchestrator.runtime.dispatcher import Dispatcher
from orchestrator.runtime.loggable import storable
from orchestrator.runtime.microphone import MicInput
from orchestrator.runtime.player import Player
from orchestrator.runtime.realtime import RealtimeConnection
from orchestrator.runtime.recognizer import Recognizer
from orchestrator.runtime.tasks import Supervisor
from orchestrator.runtime.transcripts import TranscriptContexts
from orchestrator.runtime.turn_detection import TurnDetection
from orchestrator.runtime.vad.echo import EchoDetector
from orchestrator.runtime.vad.front import VadFront
from orchestrator.runtime.vad.reports import SpeechReports
from turn_events import inputs as i
from turn_events.base import Input


class Hearing:
    """What it hears goes to `submit`, which has it `prepare`d. `on_deaf`: every ASR is down."""

    def __init__(
        self,
        bot: Bot,
        dispatcher: Dispatcher,
        ledger: Ledger,
        player: Player,
        echo: EchoDetector,
        realtime: RealtimeConnection | None,
        supervisor: Supervisor,
        submit: Callable[..., None],
        on_deaf: Callable[[], None],
    ) -> None:
        self._listener, self._dispatcher, self._supervisor = bot.listener, dispatcher, supervisor
        self._submit = submit
        self._state = state = dispatcher.state
        self._contexts = TranscriptContexts(
            state, ledger, player.position, dispatcher.now, echo.came_back
        )
        self._recognizer = self._vad = to_asr = None
        if bot.asr:
            reports = SpeechReports(submit, echo.came_back)
            from_asr = reports.from_asr if bot.voice_detector else submit
            self._recognizer = recognizer = Recognizer(bot, supervisor, from_asr, on_deaf)
            reports.ask_another, to_asr = recognizer.ask_another, recognizer.feed
            if vad := bot.voice_detector:
                self._vad = VadFront(vad, bot.mic_rate, recognizer.asr, reports, echo, to_asr)
                to_asr = self._vad.feed
        self.mic = MicInput(submit, realtime, to_asr, state.traits.has_ids)
        self.turn_detection = (
            None
            if bot.shared_detector is None
            else TurnDetection(
                bot.shared_detector,
                state.floor,
                supervisor,
                self.mic.flush,
                self._contexts.words_so_far,
                submit,
            )
        )

    def begin(self) -> None:
        if self._recognizer:
            self._recognizer.start()
        if self._vad:
            self._supervisor.spawn(self._vad.run())

    def prepare(self, event: Input) -> bool:
        """Add what the core must know of an input. False if it is only the bot's own voice."""
        if type(event) is i.UserText:
            return self._judge(event)
        if type(event) is i.SpeechStarted:
            self._contexts.speech_started()
        elif type(event) is i.SpeechEnded and event.audio_ms is not None and not event.ago_ms:
            self.mic.flush()
            event.ago_ms = max(0, self._state.microphone.time_since(event.audio_ms) or 0) // MS
        elif type(event) is i.Mute:
            self.mic.flush()
            self.mic.open = not event.muted and not self._dispatcher.ended
        return True

    def _judge(self, text: i.UserText) -> bool:
        if text.audio_ms is not None:  # It is placed by the audio logged so far.
            self.mic.flush()
        text.text = storable(text.text)
        if self._contexts.is_own_voice(text):
            if text.final:
                self._submit(i.OwnVoice(text.text))
            if not text.final or self._state.floor.speech != "final_owed":
                return False
            text.text = ""  # The sound that awaits a final had no words of its own.
        parting = self._state.call.parting is not None
        self._listener.judge(text, replace(self._contexts.of(text), parting=parting))
        return True
