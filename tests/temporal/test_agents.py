"""Python agents on Temporal."""

import uuid

import rabbet
from rabbet import Agent, Approve, Runtime, tool
from rabbet.store import open_store
from tests.cli.test_programs import SUPPORT
from tests.support.server import call, submit
from tests.support.temporal import OnTemporal, Worker


def test_a_worker_imports_the_agent_and_an_answer_finishes_it(project, serve, temporal_server):
    serve([call("refund", cents=5), submit({"cents": 5})])
    project.write("app.py", SUPPORT)
    place = temporal_server.address, "--queue", uuid.uuid4().hex
    with Worker(place[0], project.path, *place[1:]) as worker:
        worker.ready()
        more = "--ask", "park", "--conversation", "c", "--temporal", *place
        run = project.json("run", "app.py:support", "Go", *more, status=3)["run"]
        assert project.json("answer", run, "yes")["output"] == {"cents": 5}
        assert project.json("rerun", run)["reused"] == ["support"]
    assert project.read("paid") == "5\n"


async def test_conversations_approvers_stops_and_streams(project, serve, temporal_server):
    paid = []

    @tool(needs_approval=True)
    def refund(cents: int) -> str:
        """Pay."""
        paid.append(cents)
        return "paid"

    def reply(request):
        return (
            submit(len(request["messages"]))
            if request["messages"][-1]["role"] == "tool"
            else call("refund", cents=5)
        )

    serve(reply)
    agent = Agent("a", tools=[refund], output=int)
    async with OnTemporal(temporal_server) as cluster:
        on = {"engine": cluster.temporal, "conversation": "c"}
        parked = await agent.run("One", ask="park", **on)
        done = await agent.run("Two", approver=lambda _: Approve({"cents": 1}), **on)
        assert (done.output, paid) == (6, [1])
        assert (await open_store().summary(parked.id)).status == "stopped"
        async with Runtime([agent], engine=cluster.temporal) as runtime:
            handle = await runtime.start(agent, "Three")
            await handle.result()
            await handle.stop()
            assert (await rabbet.resume(handle.id, engine=cluster.temporal)).status == "waiting"
            await handle.answer(True)
            kinds = [chunk.kind async for chunk in handle.stream()]
            assert (kinds, (await handle.result()).output) == (["tool_call", "tool_result"] * 2, 3)
