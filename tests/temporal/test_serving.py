"""A server whose runs are done by Temporal workers."""

import httpx2

from rabbet import Agent, tool
from rabbet.server import create_app
from tests.support.server import call
from tests.support.serving import HEADERS, TOKEN, events_in
from tests.support.temporal import OnTemporal


async def test_a_chat_goes_through_an_approval_and_a_second_turn(temporal_server, project, serve):
    paid = []

    @tool(needs_approval=True)
    def refund(cents: int) -> str:
        """Pay money back."""
        paid.append(cents)
        return "paid"

    async def post(role, id, part):
        body = {"id": "c", "message": {"id": id, "role": role, "parts": [part]}}
        events = events_in(await http.post("/vercel/clerk", json=body))
        assert events[-1]["type"] == "finish"
        return {name: value for event in events for name, value in event.items()}

    served = serve([call("refund", cents=5), "Refunded.", "Bye."])
    async with OnTemporal(temporal_server) as cluster:
        app = create_app([Agent("clerk", tools=[refund])], token=TOKEN, engine=cluster.temporal)
        transport = httpx2.ASGITransport(app)
        http = httpx2.AsyncClient(transport=transport, base_url="http://t", headers=HEADERS)
        async with app.lifespan(), http:
            asked = await post("user", "1", {"type": "text", "text": "Refund me."})
            approval = {"id": asked["approvalId"], "approved": True}
            yes = {"type": "tool-refund", "state": "approval-responded", "approval": approval}
            assert (await post("assistant", asked["messageId"], yes))["delta"] == "Refunded."
            assert (await post("user", "2", {"type": "text", "text": "Thanks."}))["delta"] == "Bye."
    assert (paid, served.requests[-1]["messages"][0]["content"]) == ([5], "Refund me.")
