"""A session's connection to a realtime provider: replaced when lost or dead, and at a flush."""

import asyncio
from collections import deque
from collections.abc import Callable
from math import inf

import anyio
from msgspec.structs import replace

from orchestrator.runtime.asr.overdue import BREATH_S
from orchestrator.runtime.channel import Channel, Lost, backoff_s
from orchestrator.runtime.liveness import ANSWER_S, Liveness
from orchestrator.runtime.ports import Ask, AudioEnd, Command, Image, Realtime, Samples, Seed, Setup
from orchestrator.runtime.spare import Spare
from orchestrator.runtime.tasks import Supervisor
from turn_events.base import Input
from turn_events.inputs import AudioChunk, Connected, Disconnected, Fault, SwitchFailed, UserText

MAX_OUTBOX_CHARS = 16_000_000
"""What a realtime provider may leave unread, which is minutes of microphone audio.

Past that, audio and images are dropped and a `fault` is logged. Other commands are still sent.
"""
MAX_HELD_FRAMES = 500
"""The microphone frames that are kept while a realtime provider is being reconnected.

That is ten seconds of 20 ms frames. Past it, the oldest are lost.
"""
# So much of what was sent is kept, in case the call moves before that speech has been answered.
KEPT_AUDIO_S = 15


class RealtimeConnection:
    """`setup` gives the first command of each connection, and is told whether to start afresh.

    `is_busy` says whether a reply or a tool is under way, which has a deadline of its own.
    """

    def __init__(
        self,
        provider: Realtime,
        setup: Callable[[bool], Setup],
        attempts: int,
        append: Callable[..., None],
        supervisor: Supervisor,
        is_busy: Callable[[], bool],
    ) -> None:
        self._is_busy = is_busy
        self._provider = provider
        self._setup = setup
        self._attempts = attempts
        self._append = append
        self._supervisor = supervisor
        self._clock = asyncio.get_running_loop().time
        self._channel = Channel(provider, provider.codec(), self)
        # A bad tool schema is the caller's error, so raise it now.
        self._channel.codec.encode(setup(False))
        self._spare: Spare | None = None
        self._switch: asyncio.Task[None] | None = None
        self._held: deque[Command] = deque(maxlen=MAX_HELD_FRAMES)
        self._sent_audio: deque[tuple[float, Command]] = deque()
        self._unanswered: list[Command] = []
        self._liveness = Liveness()
        self._watching: asyncio.Task[None] | None = None
        self._seed_in_doubt = False
        self._image: Image | None = None
        self._failures = 0
        self._image_is_held = self._shedding = self._fresh = self._ever_ready = False

    def open(self, after_s: float = 0) -> None:
        channel = self._channel

        def setup() -> Setup:
            fresh, self._fresh = self._fresh, False
            return self._setup(fresh)

        async def run() -> None:
            if after_s:
                await anyio.sleep(after_s)
            await channel.run(setup)

        self._supervisor.spawn(run())

    @property
    def _takes_media(self) -> bool:
        return self._channel.ready and self._switch is None

    def send(self, command: Command) -> None:
        """The core sends nothing while disconnected that the next connection would understand."""
        if isinstance(command, AudioEnd):
            self.send_media(command)  # It goes after the audio that it ends.
        elif self._channel.ready:
            self._channel.send(command)
            self._liveness.was_asked |= isinstance(command, Ask)

    def hear(self, samples: Samples, loud: bool) -> None:
        self.send_media(samples)
        if loud and self._takes_media and self._provider.traits.hears:
            self._liveness.note_sound(self._clock(), len(samples.pcm) * 500 / samples.rate)
            if self._watching is None and self._liveness.due < inf:
                self._watching = self._supervisor.spawn(self._await_answer())

    def send_media(self, command: Samples | AudioEnd | Image) -> None:
        full = self._channel.unsent_chars > MAX_OUTBOX_CHARS and not isinstance(command, AudioEnd)
        if isinstance(command, Image):  # A cue that waits for the connection is about it.
            self._image, self._image_is_held = command, not self._takes_media
        if not self._takes_media:
            if isinstance(command, Samples) or (self._held and isinstance(command, AudioEnd)):
                self._held.append(command)
        elif not full:
            self._send_now(command)
        elif not self._shedding:
            self._append(Fault("provider", "the provider is not reading; audio is being dropped"))
        self._shedding = full

    def _send_now(self, command: Command) -> None:
        self._channel.send(command)
        if not isinstance(command, Image):
            self._sent_audio.append((now := self._clock(), command))
            while self._sent_audio[0][0] < now - KEPT_AUDIO_S:
                self._sent_audio.popleft()

    def _send_held(self) -> None:
        if self._image is not None and self._image_is_held:
            self._channel.send(self._image)
        self._image_is_held = False
        for command in (*self._unanswered, *self._held):
            self._send_now(command)
        self._unanswered.clear()
        self._held.clear()

    def _sent_since(self, time: float) -> list[Command]:
        return [command for at, command in self._sent_audio if at >= time]

    # Finding it dead

    def note_timeout(self) -> None:
        """A reply has missed its deadline.

        A request that waited behind it has gone by now, and would be lost with the connection. The
        model may only have let one cue pass, so the next one gets its chance.
        """
        if self._liveness.was_asked:
            self._liveness.timeouts += 1
            if self._liveness.timeouts > 1 or not self._is_busy():
                self._replace_dead("a request")

    async def _await_answer(self) -> None:
        while (due := self._liveness.due) < inf:
            if self._clock() >= due and not self._is_busy():
                self._replace_dead("speech")
            await anyio.sleep(min(max(due - self._clock(), 0.1), ANSWER_S))
        self._watching = None

    def _replace_dead(self, owed: str) -> None:
        """This counts as no failed attempt, since a model may be right to say nothing."""
        if not (self._takes_media and self._attempts):
            return
        old = self._channel
        old.owner = None
        old.leave()
        if self._spare is not None:
            self._spare.renew()
        self._unanswered = self._sent_since(self._liveness.speech_began - BREATH_S)
        self._sent_audio.clear()
        self._liveness.note_replaced(self._clock())
        if self._seed_in_doubt:  # Its resumption handle may be of an empty conversation.
            self._fresh = self._image_is_held = True
        self._channel = Channel(self._provider, old.codec, self)
        self._append(Disconnected("timeout", f"the provider sent nothing after {owed}", True))
        self.open()

    # Changing it

    def reconnect(self, *, fresh: bool) -> None:
        """Leave this connection for a new one. `fresh`: the provider is to forget the call."""
        self._call_off_switch()
        self._fresh = self._fresh or fresh
        if fresh:
            self._image = None
            self._sent_audio.clear()
            self._unanswered.clear()
        if self._channel.opened:
            self._channel.leave()

    def renew(self) -> None:
        """Leave for a connection that is set up afresh, and then told of the conversation."""
        self._fresh = self._image_is_held = True
        self.reconnect(fresh=False)
        if self._spare is not None:
            self._spare.renew()

    def keep_spare(self) -> Spare:
        if self._spare is None:
            self._spare = Spare(self._provider, self._empty_setup, self._supervisor)
        return self._spare

    def _empty_setup(self) -> Setup:
        return replace(self._setup(True), history=())

    def switch(self, unheard_ms: int) -> None:
        """Move to the spare, which is also given the microphone's last `unheard_ms`.

        Until it is known whether that works, the old connection is neither read nor fed.
        """
        self._channel.pause()
        unheard = self._sent_since(self._clock() - unheard_ms / 1000) if unheard_ms else []
        self._switch = self._supervisor.spawn(self._switch_to(self.keep_spare(), unheard))

    async def _switch_to(self, spare: Spare, unheard: list[Command]) -> None:
        await spare.wait()
        old, self._switch = self._channel, None
        if (channel := spare.take()) is None:
            assert spare.refusal is not None
            old.resume()
            self._send_held()
            self._append(SwitchFailed(*spare.refusal))
            return
        old.owner = None
        old.leave()
        self._channel, channel.owner = channel, self
        channel.send(Seed(self._setup(True).history))
        self._image_is_held = self._seed_in_doubt = True
        self._unanswered = unheard
        self._liveness.owe_nothing()
        self._sent_audio.clear()
        self.on_output(Connected())

    def _call_off_switch(self) -> None:
        if self._switch is not None:
            self._switch.cancel()
            self._switch = None

    # What the channel reports

    def on_frame(self) -> None:
        self._seed_in_doubt = False
        self._liveness.owe_nothing()

    def on_output(self, item: Input | Samples) -> None:
        if isinstance(item, Samples):
            self._append(AudioChunk(len(item.pcm), item.rate, item.request), item.pcm)
            return
        if isinstance(item, Connected):
            self._ever_ready = True
            self._send_held()
        elif isinstance(item, UserText):
            self._liveness.note_words(self._clock())
        self._append(item)

    def on_closed(self, lost: Lost | None) -> None:
        """A loss is appended. One that is for good ends the attempts."""
        self._call_off_switch()
        self._liveness.owe_nothing()
        old = self._channel
        self._channel = Channel(self._provider, old.codec, self)
        if old.was_stable:
            self._failures = 0
        if lost is None:
            self.open()
            return
        # A provider that answers and then refuses may be refusing the resumption handle.
        self._fresh = self._fresh or (self._failures > 0 and old.opened)
        retrying = self._ever_ready and lost[0] != "auth" and self._failures < self._attempts
        self._append(Disconnected(*lost, retrying))
        if retrying:
            self.open(backoff_s(self._failures))
            self._failures += 1
