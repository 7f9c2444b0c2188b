"""What a flow's tool node or a workflow's step returns reaches the next agent or step whole."""

from collections import namedtuple
from datetime import date
from types import SimpleNamespace
from typing import Any

import pytest

from rabbet import Agent, Media, ScriptedModel, load_flow, step, workflow

PNG = Media("image/png", b"\x89PNG pixels", "chart.png")
Point = namedtuple("Point", "x y")


@pytest.mark.parametrize(
    ("returns", "value"), [("-> Media", "PNG"), ("", "{'n': 1, 'plots': [PNG]}")]
)
@pytest.mark.parametrize(
    "node", ["{id: s, tool: chart}", "{id: s, map: [x], do: [{id: t, tool: chart}]}"]
)
async def test_an_agent_sees_the_image_of_a_tool_node(project, node, returns, value):
    project.tools(
        f"from rabbet import Media\nPNG = {PNG!r}\n@tool\ndef chart() {returns}:\n"
        f"    'Plot.'\n    return {value}\n"
    )
    project.flow(f"- {node}\n- {{id: look, agent: a, reads: [s]}}")
    model = ScriptedModel(["Rain."])
    assert (await load_flow("main").run("Go.", model=model)).ok
    [message] = model.requests[0].messages
    assert message.media == (PNG,)
    assert "[attachment 1: chart.png" in message.text and "iVBOR" not in message.text


@pytest.mark.parametrize("data", ["aGk=", "a"])
async def test_json_that_holds_no_image_stays_text(project, data):
    project.flow("- {id: look, agent: a, reads: [input]}")
    model, text = ScriptedModel(["No."]), f'{{"media_type": "image/png", "data": "{data}"}}'
    await load_flow("main").run(text, model=model)
    [message] = model.requests[0].messages
    assert text in message.text and not message.media


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Media, PNG),
        (list[Media], [PNG]),
        (dict, {"plot": PNG}),
        (dict[str, Any], {"plots": [PNG]}),
        (Any, Point(1, 2)),
        (Any, SimpleNamespace(on=date(2020, 1, 2), plot=PNG)),
        (SimpleNamespace, SimpleNamespace(at=Point(1, 2))),
        (dict, {"row": SimpleNamespace(n=1)}),
    ],
)
async def test_a_steps_result_comes_back_as_it_was(annotation, value):
    def fetch() -> annotation:
        return value

    @workflow
    async def main():
        return repr(await step(fetch))

    run = await main.run()
    assert run.output == repr(value), run.error


async def test_an_agent_sees_the_image_of_a_step():
    model = ScriptedModel(["Rain."])

    def chart() -> dict:
        return {"plot": PNG}

    @workflow
    async def main():
        await Agent("a", model=model).prompt("Look.", media=[(await step(chart))["plot"]])

    assert (await main.run()).ok and model.requests[0].messages[0].media == (PNG,)
