"""A simulated OpenAI-compatible server: an LLM, speech and transcription, on loopback HTTP."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from email import message_from_bytes
from typing import Any, Literal

import anyio
import msgspec
from msgspec import Struct

from orchestrator.providers.network.messages import Json
from orchestrator.testing.openai.rules import chat_faults, response_faults
from orchestrator.testing.openai.streams import ChatStream, ResponseStream, error_body
from orchestrator.testing.script import HEARD, Script, ToolUse, check_timing, tokens
from orchestrator.testing.servers.http import Exchange, serve_http
from orchestrator.testing.voice import BYTES_PER_MS, voice

__all__ = ["ChatReply", "SimulatedOpenAI", "SpeechReply", "Transcript"]

MS_PER_CHAR = 60


class _Scripted(Struct, frozen=True, kw_only=True):
    first_ms: int = 200
    """How long after the request the answer begins."""
    status: int = 200
    """Any other is an error, with `error` as its message."""
    error: str = "The simulated server failed."
    retry_after_s: int | None = None
    """The error's `Retry-After` header."""
    keeps_going: bool = False
    """Run to the end even after the client has hung up."""

    def __post_init__(self) -> None:
        check_timing(self, "chunk_ms", "speed")


class ChatReply(_Scripted, frozen=True):
    """An LLM's reply, sent a token every `token_ms`. A negative time raises `ConfigError`."""

    text: str = "Hello there."
    reasoning: str = ""
    tools: Sequence[ToolUse] = ()
    token_ms: int = 10
    ending: Literal["done", "error", "eof", "cut"] = "done"
    """What follows the output: a finish reason, an error event, nothing, or a lost connection."""


class SpeechReply(_Scripted, frozen=True):
    """One answer to a request for speech. A timing that cannot be played raises `ConfigError`."""

    audio_ms: int | None = None
    """In place of the server's `duration_ms`. 0 is an answer with no audio."""
    chunk_ms: int = 100
    speed: float = 10.0
    """How much faster than real time the audio is delivered."""


class Transcript(_Scripted, frozen=True):
    """What one upload is heard as. A negative time raises `ConfigError`."""

    text: str = HEARD
    streamed: bool = False


class Received(Struct):
    """A request. `at` is the loop's time in seconds. An upload's `body` holds its form's fields."""

    body: Json
    headers: dict[str, str]
    at: float
    abandoned: bool = False
    """The client hung up before the answer's end."""
    finished: bool = False


class SimulatedOpenAI:
    """Each script is a sequence whose last entry is repeated, or a function of the request.

    That function is given a chat request's body, the text to speak, or an upload's form. Speech is
    `voice(mark(text), duration_ms(text))`; by default request number n has mark n. Requests are
    kept in `chats`, `speeches` and `uploads`. A chat request that the named model's real server
    would refuse uses no entry of the script, and its error is kept in `refused`.

    It serves chat, `/responses`, speech and transcription on one port. Each kept request has its
    `body`, `headers` and time `at`, and whether it was `finished` or `abandoned`. It refuses a tool
    call without its result, and imitates the refusals of models named like `gpt-5.6`, `gpt-6`,
    `mistral`, `deepseek` and `gemini-3`. Speech lasts 60 ms a character by default.
    """

    def __init__(
        self,
        chat: Sequence[ChatReply] | Callable[[Json], ChatReply] = (),
        speech: Sequence[SpeechReply] | Callable[[str], SpeechReply] = (),
        transcripts: Sequence[Transcript] | Callable[[Json], Transcript] = (),
        *,
        mark: Callable[[str], int] | None = None,
        duration_ms: Callable[[str], int] = lambda text: MS_PER_CHAR * len(text),
        api_key: str | None = None,
    ) -> None:
        self._chat = Script(chat, ChatReply())
        self._speech = Script(speech, SpeechReply())
        self._transcripts = Script(transcripts, Transcript())
        self._api_key = api_key
        self.mark = mark
        self.duration_ms = duration_ms
        self.chats: list[Received] = []
        self.refused: list[str] = []
        self.speeches: list[Received] = []
        self.uploads: list[Received] = []

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[str]:
        """Listen on a free loopback port, and give the base URL.

        Leaving, by cancellation too, cuts every connection, and raises what a script raised.
        """
        async with serve_http(self._handle) as url:
            yield f"{url}/v1"

    async def _handle(self, exchange: Exchange) -> None:
        routes = {
            "/v1/chat/completions": self._complete,
            "/v1/responses": self._respond,
            "/v1/audio/speech": self._speak,
            "/v1/audio/transcriptions": self._transcribe,
        }
        route = routes.get(exchange.target.partition("?")[0])
        try:
            if not exchange.has_key(self._api_key):
                raise _Refused(401, "Incorrect API key provided.")
            if route is None or exchange.method != "POST":
                raise _Refused(404, "There is no such endpoint.")
            await route(exchange)
        except _Refused as refusal:
            exchange.respond_json(error_body(str(refusal)), refusal.status, **refusal.headers)
        except _Abandoned:
            pass

    async def _complete(self, exchange: Exchange) -> None:
        body = _json_body(exchange, "messages", list)
        self._check(body, body["messages"], chat_faults(body))
        await self._stream(exchange, body, ChatStream(body, len(self.chats) + 1))

    async def _respond(self, exchange: Exchange) -> None:
        body = _json_body(exchange, "input", list, str)
        if isinstance(body["input"], str):
            body["input"] = [{"type": "message", "role": "user", "content": body["input"]}]
        self._check(body, body["input"], response_faults(body))
        await self._stream(exchange, body, ResponseStream(body, len(self.chats) + 1))

    async def _stream(
        self, exchange: Exchange, body: Json, stream: ChatStream | ResponseStream
    ) -> None:
        answer = _Answer(exchange, body, self.chats)
        reply = self._chat.entry(len(self.chats), body)
        await answer.begin(reply, "text/event-stream")
        for events in stream.output(reply.reasoning, reply.text, reply.tools):
            for event in events:
                exchange.event(event)
            await answer.wait(reply.token_ms)
        endings = {"done": stream.done(), "error": stream.failed(reply.error)}
        for event in endings.get(reply.ending, ()):
            exchange.event(event)
        if reply.ending == "done" and isinstance(stream, ChatStream):
            exchange.write(b"data: [DONE]\n\n")
        if reply.ending != "cut":
            answer.finish()

    def _check(self, body: Json, history: list[object], faults: Iterator[str]) -> None:
        if not body.get("stream"):
            raise _Refused(400, "Only streamed replies are simulated.")
        readable = all(isinstance(each, dict) for each in history)
        if fault := next(faults, "") if readable else "The history must be a list of objects.":
            self.refused.append(fault)
            raise _Refused(400, fault)

    async def _speak(self, exchange: Exchange) -> None:
        body = _json_body(exchange, "input", str)
        answer, text = _Answer(exchange, body, self.speeches), body["input"]
        reply = self._speech.entry(len(self.speeches), text)
        mark = self.mark(text) if self.mark else len(self.speeches)
        pcm = voice(mark, self.duration_ms(text) if reply.audio_ms is None else reply.audio_ms)
        await answer.begin(reply, "audio/pcm")
        size = reply.chunk_ms * BYTES_PER_MS
        for at in range(0, len(pcm), size):
            await answer.wait(reply.chunk_ms / reply.speed if at else 0)
            exchange.write(pcm[at : at + size])
        answer.finish()

    async def _transcribe(self, exchange: Exchange) -> None:
        form = _form(exchange)
        answer = _Answer(exchange, form, self.uploads)
        reply = self._transcripts.entry(len(self.uploads), form)
        if reply.streamed or form.get("stream") == "true":
            await answer.begin(reply, "text/event-stream")
            for token in tokens(reply.text):
                exchange.event({"type": "transcript.text.delta", "delta": token})
            exchange.event({"type": "transcript.text.done", "text": reply.text})
        else:
            await answer.begin(reply, "application/json")
            exchange.write(msgspec.json.encode({"text": reply.text}))
        answer.finish()


class _Refused(Exception):
    def __init__(self, status: int, message: str, retry_after_s: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = {} if retry_after_s is None else {"retry-after": str(retry_after_s)}


class _Abandoned(Exception):
    pass


class _Answer:
    def __init__(self, exchange: Exchange, body: Json, record: list[Received]) -> None:
        self._exchange = exchange
        self._keeps_going = False
        self._received = Received(body, exchange.headers, anyio.current_time())
        record.append(self._received)

    async def begin(self, reply: _Scripted, content_type: str) -> None:
        self._keeps_going = reply.keeps_going
        await self.wait(reply.first_ms)
        if reply.status != 200:
            raise _Refused(reply.status, reply.error, reply.retry_after_s)
        self._exchange.start(200, content_type)

    async def wait(self, ms: float) -> None:
        if ms <= 0:
            return
        with anyio.move_on_after(ms / 1000) as pause:
            await self._exchange.client_left.wait()
        if pause.cancelled_caught:
            return
        self._received.abandoned = True
        if not self._keeps_going:
            raise _Abandoned
        await anyio.sleep_until(pause.deadline)

    def finish(self) -> None:
        self._received.finished = True
        self._exchange.finish()


def _json_body(exchange: Exchange, field: str, *kinds: type) -> Json:
    try:
        body = msgspec.json.decode(exchange.body, type=Json)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise _Refused(400, f"The body is not a JSON object: {error}") from None
    if not body.get(field) or not isinstance(body[field], kinds):
        raise _Refused(400, f"{field} must be a {kinds[0].__name__} that is not empty.")
    return body


def _form(exchange: Exchange) -> Json:
    head = f"Content-Type: {exchange.headers.get('content-type')}\r\n\r\n"
    form: dict[str, Any] = {}
    for part in message_from_bytes(head.encode("latin-1") + exchange.body).walk():
        name = part.get_param("name", header="content-disposition")
        value = part.get_payload(decode=True)
        if name and isinstance(value, bytes):
            form[str(name)] = value if part.get_filename() else value.decode(errors="replace")
    if "file" not in form:
        raise _Refused(400, "The form has no file.")
    return form
