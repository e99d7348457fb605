"""Why an event happened: its causes in the log, and the core's state at that point."""

from msgspec import Struct

from orchestrator.analysis.browse.selection import Step, read_steps, turn_of
from orchestrator.analysis.browse.snapshot import Snapshot, snapshot
from orchestrator.errors import ConfigError
from orchestrator.ledger.ledger import Ledger
from orchestrator.replayer import Replayer
from turn_events import decisions as d
from turn_events import inputs as i
from turn_events.base import Event
from turn_events.log.store import LogError, StoredSession
from turn_events.reasons import MEANINGS

MAX_CHAIN = 20
"""How many events `show --why` lists. It then says where the chain goes on."""

_OUTPUT = (i.AudioChunk, i.TextChunk, i.Thinking, i.ToolCall, d.AnswerTool)
_ASKING = (d.SendRequest, d.TurnOpened)
_SPEECH = (i.UserText, i.SpeechEnded, d.FinalizeSpeech)
_SPEECH_BEGINS = (i.SpeechStarted, i.UserText)
_OWING = (d.UserCommitted, d.UserJoined, d.ActionChanged, d.Notify, i.Played)

# A timer runs from the latest of these events: its own turn's, if it has one.
_WAITS_FROM: dict[str, tuple[type[Event], ...]] = {
    "playing": (d.StartPlayback,),
    "speaker_stalled": (d.ClearSpeaker,),
    "quiet": (i.AudioChunk,),
    "next_turn": (i.AudioChunk, i.TurnComplete),
    "no_audio": (i.AudioChunk, i.TurnComplete, d.Synthesize, d.AnswerTool),
    "provider_cut": (i.TurnComplete,),
    "within_guard": (i.TurnComplete,),
    "no_turn_complete": _OUTPUT,
    "no_output": (*_ASKING, d.AnswerTool),
    "ignored_cue": _ASKING,
    "late_reply": _OWING,
    "unanswered": _OWING,
    "noise": _SPEECH_BEGINS,
    "unsure_yes": (d.TurnEnded,),
    "tool_timeout": (d.RunTool,),
    "endpoint": _SPEECH,
    "speculation": _SPEECH,
    "last_partial": _SPEECH,
    "no_words": (i.SpeechEnded, d.FinalizeSpeech),
    "mic_stalled": (i.MicAudio, i.SpeechStarted),
    "deadline": (*_SPEECH_BEGINS, d.ActionChanged),
    "idle": (i.Connected, i.Mute, d.TurnEnded, d.Notify, i.UserText),
    "closing": (i.HangUp,),
    "flush": (i.Flush,),
    "changed": (i.Changed,),
    "go_away": (i.GoAway,),
    "user_said_yes": (i.Consent,),
    "intent_stored": (d.ActionChanged,),
}

# The decision that an input answers.
_ANSWERS: dict[type[Event], type[Event]] = {
    i.ReadBackChecked: d.CheckReadBack,
    i.Consent: d.JudgeAnswer,
    i.Claimed: d.ActionChanged,
}


class Cause(Struct):
    """An event of a chain, with its `role` in the later event whose seq is `effect`."""

    event: Event
    turn: int
    role: str
    effect: int | None
    meaning: str


class Explanation(Struct):
    """`chain` begins with the event asked about, and `decisions` are that event's own."""

    session: str
    seq: int
    chain: list[Cause]
    goes_on: bool
    decisions: list[Event]
    state: Snapshot | None
    no_state: str | None
    """Why today's core cannot tell the state."""


def meaning(event: Event) -> str:
    """A decision's reason in plain words."""
    return MEANINGS.get(event.reason, "") if isinstance(event, d.Decision) else ""


def explain(session: StoredSession, seq: int) -> Explanation:
    """Raises `ConfigError` if there is no such event, and `LogError` if it cannot be read."""
    ledger, causes, core = Ledger(session.start), Causes(), TodaysCore(session.start)
    for step in read_steps(session, ledger):
        core.follow(step)
        for node in causes.add(step):
            if node.event.seq == seq:
                chain = _chain(node)
                return Explanation(
                    session.start.session,
                    seq,
                    chain[:MAX_CHAIN],
                    len(chain) > MAX_CHAIN,
                    step.decisions if node.event is step.input else [],
                    core.snapshot(),
                    core.problem,
                )
    raise ConfigError(f"there is no event {seq}: this call's events are 0 to {ledger.last.seq}")


class TodaysCore:
    """The core's state, for as long as it decides as the log says. `problem` is why it did not."""

    def __init__(self, start: i.SessionStarted) -> None:
        self.problem: str | None = None
        self._last: Snapshot | None = None
        try:
            self._core = Replayer(start)
        except LogError as error:
            self.problem = f"today's core cannot replay this call ({error})"

    def follow(self, step: Step) -> None:
        if not self.problem and (fork := next(self._core.divergences(step.events), None)):
            how = fork.problem if fork.recorded else "the decisions differ"  # Only the step ends.
            self.problem = f"today's core diverges from the log at event {fork.seq}: {how}"

    def snapshot(self) -> Snapshot | None:
        if self.problem:
            return None
        if (now := snapshot(self._core.state)) != self._last:  # Many entries can share one.
            self._last = now
        return self._last


class Node(Struct):
    """An event, and each of its causes with the role that it played."""

    event: Event
    turn: int
    causes: list[tuple[str, "Node"]]


def _chain(start: Node) -> list[Cause]:
    """Latest first, and at most one event more than is shown."""
    chain: list[Cause] = []
    found: dict[int, tuple[Node, str, int | None]] = {start.event.seq: (start, "", None)}
    while found and len(chain) <= MAX_CHAIN:
        node, role, effect = found.pop(max(found))
        chain.append(Cause(node.event, node.turn, role, effect, meaning(node.event)))
        # What merely let a decision go ahead leads off into other turns.
        aside = node is not start and _was_let_go(node.event)
        for role, cause in node.causes[:1] if aside else node.causes:
            if cause.event.seq < node.event.seq:
                found.setdefault(cause.event.seq, (cause, role, node.event.seq))
    return chain


class Causes:
    """Ties each event to its causes, keeping only those that a later event can name."""

    def __init__(self) -> None:
        self._latest: dict[tuple[type[Event], int], Node] = {}
        self._requests: dict[int, Node] = {}
        self._calls: dict[str, Node] = {}
        self._chunks: dict[int, list[Node]] = {}
        self._utterance: Node | None = None
        """The first sign of the user's turn that is under way."""
        self._entry: Node | None = None
        """Keys that are about to become a turn of the user's."""

    def add(self, step: Step) -> list[Node]:
        source = self._keep(step.input, step.turn, self._input_cause(step))
        nodes = [source]
        for decision in step.decisions:
            node = self._keep(decision, turn_of(decision), self._earlier_cause(decision))
            node.causes.append(("led to", source))
            nodes.append(node)
        return nodes

    def _keep(self, event: Event, turn: int, cause: tuple[str, Node | None]) -> Node:
        role, earlier = cause
        node = Node(event, turn, [(role, earlier)] if earlier else [])
        self._latest[type(event), turn] = self._latest[type(event), 0] = node
        if isinstance(event, _SPEECH_BEGINS):
            self._utterance, self._entry = self._utterance or node, None
        elif isinstance(event, d.UserCommitted | d.SetAside):
            self._utterance = None
        elif type(event) is d.KeysEntered and not event.wanted:
            self._entry = node
        if type(event) is d.SendRequest or type(event) is d.Synthesize:
            self._requests[event.request] = node
        elif type(event) is d.RunTool:
            self._calls[event.call] = node
        elif type(event) is d.QueueSpeech:
            self._chunks.setdefault(turn, []).append(node)
        return node

    def _last(self, turn: int, *kinds: type[Event]) -> Node | None:
        nodes = filter(None, (self._latest.get((kind, turn)) for kind in kinds))
        return max(nodes, key=lambda node: node.event.seq, default=None)

    def _input_cause(self, step: Step) -> tuple[str, Node | None]:
        event, turn = step.input, step.turn
        if (request := getattr(event, "request", None)) is not None:
            asker = self._requests.get(request) or self._latest.get((d.SendRequest, turn or -1))
            return "asked for", asker or self._latest.get((d.TurnOpened, turn or -1))
        if type(event) is i.Timer and any(type(it) is d.KeysEntered for it in step.decisions):
            return "began the wait that ended at", self._last(0, i.KeyPressed, i.KeysWanted)
        if type(event) is i.Timer and event.waited_for == "too_long":
            return "began the wait that ended at", self._utterance
        if type(event) is i.UserText and event.typed and self._entry:
            return "asked for", self._entry
        if type(event) is i.Timer:
            kinds = _WAITS_FROM.get(event.waited_for, ())
            of_call = event.waited_for in ("within_guard", "late_reply")
            own = None if of_call else self._last(turn, *kinds)
            return "began the wait that ended at", own or self._last(0, *kinds)
        if type(event) is i.Played:
            return "asked for", self._last(
                event.turn, d.ClearSpeaker if event.cleared else d.CheckPlayback
            )
        if type(event) is i.ToolResult:
            return "asked for", self._calls.get(event.call)
        if isinstance(event, i.Say | i.Cue) and (event.notice or event.action):
            return "asked for", self._last(0, d.ReadBack if event.action else d.Notify)
        if question := _ANSWERS.get(type(event)):
            return "asked for", self._last(0, question)
        return "", None

    def _earlier_cause(self, event: Event) -> tuple[str, Node | None]:
        """What stands behind a decision, besides its input."""
        if isinstance(event, d.DropAudio | d.Ignore) and event.turn:
            return "cut the turn of", self._last(event.turn, d.TurnCut)
        if isinstance(event, d.KeysEntered) and event.wanted:
            return "asked for", self._last(0, i.KeysWanted)
        if isinstance(event, d.Reconnect | d.Note) and event.reason == "changed":
            return "asked for", self._last(0, i.Changed)
        if isinstance(event, d.TurnEnded):
            if cut := self._last(event.turn, d.TurnCut):
                return "cut the turn of", cut
            return "closed delivery before", self._last(event.turn, d.TurnSettled)
        if isinstance(event, d.Synthesize) and event.chunk < len(self._chunks.get(event.turn, ())):
            return "gave the words for", self._chunks[event.turn][event.chunk]
        if isinstance(event, d.SendRequest | d.Synthesize):
            return "opened the turn of", self._last(event.turn, d.TurnOpened)
        if isinstance(event, d.TurnOpened) and event.answers:
            joined = self._last(0, d.UserJoined)
            if joined and getattr(joined.event, "user_turn", 0) == event.answers:
                return "gave the words for", joined
        if isinstance(event, d.StartPlayback):
            if event.reason == "resumed":
                return "began the pause that ended at", self._last(event.turn, d.ClearSpeaker)
            return "queued audio for", self._last(event.turn, d.QueueAudio)
        return "", None


def _was_let_go(event: Event) -> bool:
    starts = (d.SendRequest, d.Synthesize, d.StartPlayback)
    let_go = ("ready", "old_turn_has_audio", "speaker_free")
    return isinstance(event, starts) and event.reason in let_go
