"""Has each source of tools, such as an MCP server, list them."""

from collections.abc import Sequence

import anyio
from anyio.abc import TaskGroup

from orchestrator.gates.doctor.results import Check, failure_of
from orchestrator.runtime.tools import ToolSource


async def list_tools(
    sources: Sequence[tuple[ToolSource, Check]], timeout_s: float, closing: TaskGroup
) -> None:
    """It returns once each has a verdict. The sources go on closing in `closing`."""
    began = anyio.current_time()
    deadline = began + timeout_s

    async def try_one(source: ToolSource, check: Check, judged: anyio.Event) -> None:
        try:
            with anyio.CancelScope(deadline=deadline):
                async with source:
                    check.status, check.detail = "ok", f"to list {len(source.tools or ())} tools"
                    check.latency_ms = round((anyio.current_time() - began) * 1000)
                    judged.set()
        except Exception as error:
            check.status, (check.cause, check.detail) = "failed", failure_of(error)
        judged.set()

    verdicts = [anyio.Event() for _ in sources]
    for (source, check), judged in zip(sources, verdicts, strict=True):
        closing.start_soon(try_one, source, check, judged)
    with anyio.CancelScope(deadline=deadline):
        for judged in verdicts:
            await judged.wait()
    for _, check in sources:
        if check.status is None:
            check.status, check.cause, check.detail = "failed", "timeout", "no list of tools"
