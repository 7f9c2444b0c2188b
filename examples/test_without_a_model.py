"""Unit tests of an agent and a flow, which need no model, key or network.

pytest examples/test_without_a_model.py
"""

from pathlib import Path

from examples.typed_agent import Line, Quote, clerk
from rabbet import load_flow
from rabbet.models import ScriptedModel, call, submit

expense = load_flow(Path(__file__).parent / "flows/expense.md")


def test_the_clerk_is_told_what_we_sell():
    quote = Quote(lines=[Line(item="hinge", count=4, cents_each=450)])
    model = ScriptedModel([call("price", item="hinges"), submit(quote)])
    assert clerk.prompt_sync("Four hinges.", model=model).output == quote
    assert "We sell: hinge, latch, handle." in model.requests[1].messages[-1].text


def test_a_small_claim_troubles_no_manager():
    run = expense.dry_run(script={"claim": {"purpose": "Taxi", "dollars": 100}, "notice": "Paid."})
    assert run.ok
    assert [visit.path for visit in run.visits] == ["claim", "notice"]


def test_a_refusal_reaches_the_notice_even_after_a_retry():
    run = expense.dry_run(
        script={
            "claim": [{"fail": "provider"}, {"purpose": "Yacht", "dollars": 90_000}],
            "gate/manager": {"answered": True, "answer": "refuse"},
            "notice": "Refused.",
        }
    )
    assert "## gate.output.output.answer\n\nrefuse" in run.visits[-1].prompt
