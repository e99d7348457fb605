"""A simulated phone call from Twilio: its webhooks and its Media Stream. Needs `talk`."""

import asyncio
import uuid
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any
from urllib.parse import parse_qsl
from xml.etree.ElementTree import Element, fromstring

import anyio
import httpx2
import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from orchestrator.errors import ServiceError
from orchestrator.providers.network.messages import to_json
from orchestrator.runtime.groups import first_of, task_group
from orchestrator.runtime.tasks import Supervisor
from orchestrator.testing.servers.http import Exchange, serve_http
from orchestrator.testing.speaker import TapeSpeaker
from orchestrator.testing.voice import voice
from orchestrator.transports.twilio.stream import RATE, audioop
from turn_events.shield import shielded

FRAME_MS = 20
WEBHOOK_S = 15
VERDICT_PAUSE_MS = 1200
ACCOUNT = "AC" + "0" * 32

Sign = Callable[[str, dict[str, str]], str]
"""Signs a URL and its form fields, as `RequestValidator(auth_token).compute_signature` does."""
MakeCall = Callable[[ClientConnection, str], "PhoneCall"]

_FRAME_BYTES = RATE * FRAME_MS // 1000 * 2


@dataclass(eq=False)
class SimulatedTwilio:
    """Calls a `twilio_app` as Twilio would, with no account, on the real or the virtual clock."""

    local_url: str
    """Where the application really listens, as `serve_calls` gives it."""
    public_url: str
    """The `public_url` that the application was given."""
    sign: Sign
    """Signs each request. Pass `RequestValidator(auth_token).compute_signature`, from Twilio's SDK.
    """
    dial_status: str = "completed"
    """How a transfer ends. Set it to "busy" or "no-answer" to have one fail."""
    placed: list[dict[str, str]] = field(default_factory=list)
    """The calls that were asked for through `rest_api`, and have not been picked up."""

    async def post(self, url: str, fields: dict[str, str]) -> Element:
        """Post a webhook, by its public URL, and give the TwiML that it answers with."""
        if not url.startswith(f"{self.public_url}/"):
            raise ServiceError("service", "the webhook is not under the public URL")
        fields = {"AccountSid": ACCOUNT, **fields}
        headers = {"X-Twilio-Signature": self.sign(url, fields)}
        address = self.local_url + url.removeprefix(self.public_url)
        async with httpx2.AsyncClient(trust_env=False, timeout=WEBHOOK_S) as client:
            response = await client.post(address, data=fields, headers=headers)
        if response.status_code != 200:
            raise ServiceError("service", f"the webhook answered HTTP {response.status_code}")
        return fromstring(response.content)

    async def ring(self, call_sid: str, **fields: str) -> Element:
        """Post only the voice webhook, with these fields too, and return its TwiML."""
        usual = {"CallSid": call_sid, "From": "+15005550006", "ToZip": ""}
        return await self.post(f"{self.public_url}/voice", usual | fields)

    @asynccontextmanager
    async def stream(
        self, twiml: Element, call_sid: str, caller: MakeCall | None = None
    ) -> AsyncIterator["PhoneCall"]:
        """Open the stream that `twiml` asks for, and follow what comes after. Leaving hangs up."""
        stream = twiml.find("Connect/Stream")
        if stream is None:
            raise ServiceError("service", "the TwiML connects no stream")
        url = stream.attrib["url"]
        path = url.removeprefix(self.public_url.replace("https", "wss", 1))
        address = self.local_url.replace("http", "ws", 1) + path
        headers = {"X-Twilio-Signature": self.sign(url, {})}
        async with connect(address, additional_headers=headers, proxy=None) as socket:
            call = (caller or PhoneCall)(socket, call_sid)
            await call.start({it.attrib["name"]: it.attrib["value"] for it in stream})
            running = Supervisor()
            call.life = running.spawn(self._follow(twiml, call, call_sid))
            try:
                yield call
            finally:
                await shielded(running.stop())
                if not call.life.cancelled():
                    call.life.exception()  # Only `ended` raises it.
                with suppress(ConnectionClosed):
                    await call.send("stop", {"accountSid": ACCOUNT, "callSid": call_sid})

    async def _follow(self, twiml: Element, call: "PhoneCall", call_sid: str) -> None:
        """A verb's `action` gives the TwiML that replaces all the verbs after it."""
        for verb in twiml:
            fields = {"CallSid": call_sid, "CallStatus": "in-progress"}
            if verb.tag == "Say":
                call.told.append(verb.text or "")
            elif verb.tag == "Connect":
                await call.run()
            elif verb.tag == "Dial":
                call.dialled = "".join(verb.itertext())
                fields["DialCallStatus"] = self.dial_status
            elif verb.tag == "Hangup":
                return
            if action := verb.get("action"):
                await self._follow(await self.post(action, fields), call, call_sid)
                return

    @asynccontextmanager
    async def dial(
        self, caller: MakeCall | None = None, **fields: str
    ) -> AsyncIterator["PhoneCall"]:
        """Call the bot: `async with twilio.dial() as call`. Leaving, by cancellation too, hangs up.

        `fields` go to the webhook. The call is from +15005550006, unless you pass `From`. `caller`
        is a subclass of `PhoneCall` to use in its place. Raises `ServiceError` if the webhook
        refuses the call or connects no stream.
        """
        call_sid = f"CA{uuid.uuid4().hex}"
        async with self.stream(await self.ring(call_sid, **fields), call_sid, caller) as call:
            yield call

    def rest_api(self) -> AbstractAsyncContextManager[str]:
        """Take `place_call`'s requests on loopback. Enter it, and set `client.api.base_url` to its
        URL.
        """

        async def create(exchange: Exchange) -> None:
            form = dict(parse_qsl(exchange.body.decode()))
            if not (exchange.target.endswith("/Calls.json") and {"To", "From", "Url"} <= {*form}):
                return exchange.respond_json({"message": "a call needs To, From and Url"}, 400)
            self.placed.append(form := form | {"CallSid": f"CA{uuid.uuid4().hex}"})
            return exchange.respond_json({"sid": form["CallSid"], "status": "queued"}, 201)

        return serve_http(create)

    @asynccontextmanager
    async def pick_up(
        self, answered_by: str = "human", greeting_ms: int = 600
    ) -> AsyncIterator["PhoneCall"]:
        """Answer the oldest placed call with a greeting, such as "Hello?" or a machine's.

        If the call asked for a verdict, that is `answered_by`, or with "" it is lost. It comes at
        the greeting's end for "machine_end_beep", and otherwise after a pause.
        """
        placed = self.placed.pop(0)
        fields = {it: placed[it] for it in ("CallSid", "From", "To")}
        twiml = await self.post(placed["Url"], fields | {"Direction": "outbound-api"})

        async def judge() -> None:
            pause_ms = 0 if answered_by == "machine_end_beep" else VERDICT_PAUSE_MS
            await anyio.sleep((greeting_ms + pause_ms) / 1000)
            if answered_by and (url := placed.get("AsyncAmdStatusCallback")):
                await self.post(url, {"CallSid": placed["CallSid"], "AnsweredBy": answered_by})

        async with self.stream(twiml, placed["CallSid"]) as call, task_group() as group:
            call.speak(voice(1, greeting_ms, RATE))
            group.start_soon(judge)
            yield call
            group.cancel_scope.cancel()


class PhoneCall:
    """The caller's end of a simulated call. Its audio is PCM16 at 8 kHz, at the pace of speech."""

    life: asyncio.Task[None]

    def __init__(
        self, socket: ClientConnection, call_sid: str, speaker: TapeSpeaker | None = None
    ) -> None:
        self.socket = socket
        """The Media Stream's WebSocket."""
        self.told: list[str] = []
        """What Twilio's own voice has said, such as the disclosure. That takes no time here."""
        self.dialled = ""
        """Where the call was transferred to."""
        self.clears = 0
        """How often the bot has had its queued audio thrown away, as at a barge-in."""
        self.marks_cleared = 0
        self._call_sid = call_sid
        self._stream_sid = f"MZ{uuid.uuid4().hex}"
        self._numbers = count(1)
        self._to_say = bytearray()
        self._speaker = speaker or TapeSpeaker(RATE)
        self._marks: deque[tuple[int, str]] = deque()
        self._changed = anyio.Event()
        self._behind = 0
        """How much of the bot's audio `listen` has no more interest in."""

    @property
    def heard(self) -> bytes:
        """The bot's audio that the caller has heard, without the gaps."""
        return self._speaker.heard

    def speak(self, pcm: bytes) -> None:
        """Queue audio for the caller to say, such as `voice(1, 800, 8000)`. It returns at once."""
        self._to_say += pcm

    async def press(self, keys: str, gap_ms: int = 300) -> None:
        """Press each of these keys, as in `press("42#")`, and return after the last.

        They are `gap_ms` apart, as a person's are. With 0 they arrive together, as they can after a
        delay in the network.
        """
        for number, key in enumerate(keys):
            if number and gap_ms:
                await anyio.sleep(gap_ms / 1000)
            self._behind = self._speaker.position()
            await self.send("dtmf", {"track": "inbound_track", "digit": key})

    async def listen(self, quiet_ms: int = 1000, timeout_ms: int = 30_000) -> None:
        """Wait until the bot has spoken, and has then been quiet for `quiet_ms` or hung up.

        Only what it says after the caller's last words, key or `listen` counts. Raises
        `AssertionError` if it says nothing for `timeout_ms`, or ends the call without a word.
        """
        speaker, since = self._speaker, anyio.current_time()
        while True:
            await anyio.sleep(FRAME_MS / 1000)
            if self._to_say or speaker.position() < len(speaker.tape):
                since = anyio.current_time()
            has_spoken = speaker.position() > self._behind
            waited_ms = (anyio.current_time() - since) * 1000
            if self.life.done() or waited_ms >= (quiet_ms if has_spoken else timeout_ms):
                break
        self._behind = speaker.position()
        if self.life.done():
            await self.ended()
        if not has_spoken:
            until = "before the call ended" if self.life.done() else f"for {timeout_ms} ms"
            raise AssertionError(f"the bot said nothing {until}. Twilio said {self.told}")

    async def ended(self) -> None:
        """Wait until the call has been hung up or transferred, and Twilio has said its last words.

        Raises `ServiceError` if a webhook fails.
        """
        await asyncio.shield(self.life)

    def next_frame(self) -> bytes:
        """The 20 ms that are due to be sent. Override it to make the caller's audio as it goes."""
        if self._to_say:
            self._behind = self._speaker.position()
        pcm = bytes(self._to_say[:_FRAME_BYTES]).ljust(_FRAME_BYTES, b"\0")
        del self._to_say[:_FRAME_BYTES]
        return pcm

    async def send(self, event: str, body: dict[str, Any]) -> None:
        frame = {"event": event, "sequenceNumber": str(next(self._numbers)), event: body}
        await self.socket.send(to_json(frame | {"streamSid": self._stream_sid}))

    async def start(self, parameters: dict[str, str]) -> None:
        await self.socket.send('{"event":"connected","protocol":"Call","version":"1.0.0"}')
        body = {
            "streamSid": self._stream_sid,
            "accountSid": ACCOUNT,
            "callSid": self._call_sid,
            "tracks": ["inbound"],
            "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": RATE, "channels": 1},
            "customParameters": parameters,
        }
        await self.send("start", body)

    async def run(self) -> None:
        with suppress(ConnectionClosed):
            await first_of(self._talk(), self._play(), self._return_marks())
        self._speaker.clear()

    async def _talk(self) -> None:
        began = anyio.current_time()
        for chunk in count(1):
            await anyio.sleep_until(began + chunk * FRAME_MS / 1000)
            payload = b64encode(audioop.lin2ulaw(self.next_frame(), 2)).decode()
            place = {"chunk": str(chunk), "timestamp": str((chunk - 1) * FRAME_MS)}
            await self.send("media", {"track": "inbound", "payload": payload, **place})

    async def _play(self) -> None:
        async for text in self.socket:
            frame = msgspec.json.decode(text)
            if not isinstance(text, str) or frame.get("streamSid") != self._stream_sid:
                continue
            if frame["event"] == "media":
                self._speaker.play(audioop.ulaw2lin(b64decode(frame["media"]["payload"]), 2))
            elif frame["event"] == "mark":
                self._marks.append((len(self._speaker.tape), frame["mark"]["name"]))
            elif frame["event"] == "clear":
                self.clears += 1
                self.marks_cleared += len(self._marks)
                self._marks = deque((0, name) for _, name in self._marks)
                self._speaker.clear()
                self._behind = self._speaker.position()
            self._changed.set()

    async def _return_marks(self) -> None:
        while True:
            self._changed = anyio.Event()
            ahead = self._marks[0][0] - self._speaker.position() if self._marks else None
            if ahead is not None and ahead <= 0:
                await self.send("mark", {"name": self._marks.popleft()[1]})
                continue
            with anyio.move_on_after(ahead and ahead / 2 / RATE):
                await self._changed.wait()
