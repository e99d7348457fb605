"""The regression gate: a model is released on conversation contracts.

Making results is in `running`, and comparing them in `comparison`.
"""

from orchestrator.gates.regression.files import read_deployments, read_results, read_scenarios
from orchestrator.gates.regression.formats import Result, Scenario
from orchestrator.gates.regression.rules import Finding, Limits, Verdict, check

__all__ = [
    "Finding",
    "Limits",
    "Result",
    "Scenario",
    "Verdict",
    "check",
    "read_deployments",
    "read_results",
    "read_scenarios",
]
