"""Whether a person or a machine has answered a call that we placed."""

import anyio

from orchestrator.runtime.microphone import is_loud

# A recorded greeting talks on, and a person waits. This is for a verdict that is late or lost.
QUIET_S = 2.0
# Twilio gives up after 30 s.
VERDICT_S = 35.0


class Answerer:
    def __init__(self) -> None:
        self.verdict = ""
        """Twilio's `AnsweredBy`."""
        self.judged = anyio.Event()
        self._loud_at = 0.0

    @property
    def is_machine(self) -> bool:
        return self.verdict.startswith(("machine", "fax"))

    @property
    def is_recording(self) -> bool:
        return self.verdict.startswith("machine_end")

    def judge(self, verdict: str) -> None:
        if verdict and not self.verdict:
            self.verdict = verdict
            self.judged.set()

    def hear(self, pcm: bytes) -> None:
        if not self.verdict and is_loud(pcm):
            self._loud_at = anyio.current_time()

    async def wait_for_person(self) -> None:
        """It never returns for what is known to be a machine."""
        began = self._loud_at = anyio.current_time()
        while not self.verdict:
            due = min(self._loud_at + QUIET_S, began + VERDICT_S)
            if due <= anyio.current_time():
                return
            with anyio.CancelScope(deadline=due):
                await self.judged.wait()
        if self.is_machine:
            await anyio.sleep_forever()
