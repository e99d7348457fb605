from orchestrator import Bot
from orchestrator.gates.regression import check
from orchestrator.gates.regression.comparison import compare
from orchestrator.gates.regression.running import Suite
from orchestrator.gates.regression.starter import starter_suite
from turn_events import Usage


async def uncounted(request):
    yield "A table for four."


async def counted(request):
    yield "A table for four."
    yield Usage(input_tokens=30, output_tokens=5)


async def test_a_model_that_reports_no_usage_has_no_mean_tokens():
    scenarios = [it for it in starter_suite() if it.scenario_id == "en-correction"]
    bots = {"counted": Bot(llm=counted), "uncounted": Bot(llm=uncounted)}
    compared = compare(check(scenarios, await Suite(scenarios, bots).run())).compared
    figures = [it.overall.figures for it in compared]
    means = [(it.mean_input_tokens, it.mean_output_tokens) for it in figures]
    assert means == [(30, 5), (None, None)]
