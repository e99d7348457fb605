"""The core decides the same, at the same times, whether or not it takes its shortcuts."""

from collections import Counter
from random import Random

from msgspec.structs import replace

from orchestrator.analysis.offline import OfflineCall
from orchestrator.core import shortcuts
from orchestrator.core.policy import Policy
from orchestrator.testing.simulation import simulate_call
from turn_events import Input, Played, Stall, Timer

WAITS = [name for name in Policy.__struct_fields__ if name.endswith("_ms")]


def decided(start, inputs):
    events = []
    call = OfflineCall(start, lambda event, decisions, _: events.extend((event, *decisions)))
    for event in (start, *inputs):
        call.run_until(event.t)
        call.append(replace(event))
    return events


def test_shortcuts_change_no_decision(monkeypatch):
    take, taken = shortcuts.take, Counter()

    def counted(state, event):
        took = take(state, event)
        taken[type(event)] += took
        return took

    for seed in range(240):
        start, *events = simulate_call(seed)[1].events
        inputs = [it for it in events if isinstance(it, Input) and type(it) not in (Played, Timer)]
        random = Random(seed)
        if random.random() < 0.8:
            inputs = [it for it in inputs if type(it) is not Stall]
        short = {name: random.choice((1, 30)) for name in random.sample(WAITS, 2)}
        changed = {"endpoint_ms": random.choice((0, 0, 500))} | short
        start = replace(start, policy=start.policy | changed)
        with monkeypatch.context() as patch:
            patch.setattr(shortcuts, "take", counted)
            quick = decided(start, inputs)
            patch.setattr(shortcuts, "take", lambda state, event: False)
            assert (seed, quick) == (seed, decided(start, inputs))
    assert min(taken[kind] for kind in shortcuts._MOVES) > 20
