"""Records a Pipecat bot: `Recorder(worker, "calls.db")`, before the worker runs."""
# ruff: noqa: E402

from typing import Any

from orchestrator.runtime.extras import need_extra

need_extra("pipecat", "Recording a Pipecat bot", "pipecat")

from pipecat.observers.base_observer import FramePushed
from pipecat.pipeline.worker import PipelineWorker

from orchestrator.integrations.host.call import HostCall
from orchestrator.integrations.host.log import Destination
from orchestrator.integrations.pipecat.turns import Follower, Rule
from orchestrator.providers.network.messages import remember

MAX_IN_FLIGHT = 1000
"""How many frames are remembered, to know one again at its next hop."""


class Recorder:
    """Watches one worker. `log` is an open log, or the place of one. `user` is for `forget`.

    A turn is one run of the LLM, or a `TTSSpeakFrame`. The run after a tool `continues` the one
    before. Audio counts as received when it reaches the output transport, and as played when that
    has written it, which is a little ahead of the listener. Uninterruptible speech is recorded as
    cut by an interruption, and several audio destinations count as one.

    It listens at the worker's own observer, which is private. One that is added to `observers`
    would be fed through a queue, which about doubles the cost.
    """

    def __init__(self, worker: PipelineWorker, log: Destination, *, user: str = "") -> None:
        self._call = HostCall("pipecat", log, user)
        self.session_id = self._call.log.session
        """The call's id in the log."""
        self._follower = Follower(self._call)
        self._rules: dict[type, tuple[list[Rule], list[Rule]] | None] = {}
        self._seen: dict[object, None] = {}
        self._apply = self._call.log.contained(self._apply_rules)
        self._call.log.contained(self._listen)(worker)

    async def aclose(self) -> None:
        """End the recording if the worker has not, and wait up to 5 s until it is stored."""
        await self._call.close("cancelled")

    def _listen(self, worker: PipelineWorker) -> None:
        observer, rules, apply = worker._observer, self._rules, self._apply
        observe, clean_up = observer.on_push_frame, observer.cleanup

        def on_push_frame(data: FramePushed) -> Any:
            if rules.get(type(data.frame), True):  # Most hops are of the microphone's frames.
                apply(data)
            return observe(data)

        async def cleanup() -> None:
            try:
                await clean_up()
            finally:
                await self._call.close(self._follower.ending)

        observer.on_push_frame, observer.cleanup = on_push_frame, cleanup

    def _apply_rules(self, data: FramePushed) -> None:
        kind = type(data.frame)
        if kind not in self._rules:
            tables = self._follower.pushed_by(), self._follower.pushed_to()
            by, to = ([rule for rule in table if issubclass(kind, rule[1])] for table in tables)
            self._rules[kind] = (by, to) if by or to else None
        by, to = self._rules[kind] or ([], [])
        for processor, _, act in by:
            if isinstance(data.source, processor) and data.frame.id not in self._seen:
                remember(self._seen, data.frame.id, None, MAX_IN_FLIGHT)
                act(data)
        for processor, _, act in to:
            if isinstance(data.destination, processor):
                act(data)
