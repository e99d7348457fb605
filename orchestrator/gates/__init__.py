"""Gates: what an agent or a model must show before it may talk to a user.

`probe` judges an LLM once, and `Gate` keeps its verdict fresh. `regression` is the other gate.
"""

from typing import TYPE_CHECKING

from turn_events.lazy import lazy_exports

if TYPE_CHECKING:
    from orchestrator.gates.admission import Gate as Gate
    from orchestrator.gates.readiness import ProbeSettings as ProbeSettings
    from orchestrator.gates.readiness import Report as Report
else:
    _HOMES = {"Gate": "admission", "ProbeSettings": "readiness", "Report": "readiness"}
    __all__, __getattr__, __dir__ = lazy_exports(__name__, _HOMES)
