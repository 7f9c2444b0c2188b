"""Dates, times and decimals in cases."""

from decimal import Decimal

import pytest

from rabbet import FlowFaults, load_flow, workflow
from rabbet.evals import Case, Suite, load_suite
from rabbet.models import ScriptedModel, call

CLERK = """
from dataclasses import dataclass
from datetime import date, datetime
from rabbet import Agent

@dataclass
class Visit:
    day: date
    at: datetime

clerk = Agent("clerk", output=Visit)
"""


def suite_of(project, row):
    project.write("clerk.py", CLERK)
    project.write("cases.csv", f"input,expect.day,expect.at\nWhen?,{row}\n")
    return load_suite(project.write("s.yaml", "name: s\nagent: clerk.py:clerk\ncases: cases.csv"))


@pytest.mark.parametrize("row", ["31/01/2031,", ",31/01/2031 09:30"])
def test_a_date_that_no_agent_could_give_is_a_fault(project, row):
    with pytest.raises(FlowFaults, match="such as 2031-01-31"):
        suite_of(project, row)


@pytest.mark.parametrize(("at", "passes"), [("2031-01-31 10:30+01", True), ("2031-01-31", False)])
async def test_an_agents_datetime_is_compared_as_a_time(project, at, passes):
    model = ScriptedModel([call("submit", day="2031-01-31", at="2031-01-31T09:30:00Z")])
    report = await suite_of(project, f"2031/1/31,{at}").run(model=model)
    assert report.cases[0].samples[0].passed is passes


async def test_so_is_a_flows(project):
    project.flow("- { id: v, value: [input] }", input="datetime")
    expected = ["2031-01-31T09:30", "2031-01-31T09:30+01:00"]
    cases = [Case("2031-01-31T09:30:00Z", [each]) for each in expected]
    report = await Suite(name="s", target=load_flow("main"), cases=cases).run()
    assert [case.samples[0].passed for case in report.cases] == [True, False]


async def test_a_workflow_that_takes_a_decimal_can_be_tested():
    @workflow
    async def twice(fee: Decimal, note: str | None = None) -> Decimal:
        return 2 * fee

    report = await Suite(name="s", target=twice, cases=[Case({"fee": "1.25"}, "2.5")]).run()
    assert report.cases[0].samples[0].passed
