"""Files and decimals in a served flow's input."""

import json
from decimal import Decimal

import pytest
from jsonschema import Draft202012Validator

from rabbet import load_flow, workflow
from tests.server.test_messages import file

INPUT = "{ scan: file, ask: string = Sum it up, fee?: decimal }"


@pytest.fixture
def http(project, app, serve):
    project.flow("- { id: read, agent: a, reads: [input] }", input=INPUT)
    served, client = serve(["Seen."]), app(load_flow("main"))
    client.heard = lambda: json.dumps([each["messages"] for each in served.requests])
    return client


def chat(http, *parts):
    message = {"id": "m", "role": "user", "parts": parts}
    return http.post("/vercel/main", json={"id": "c", "messages": [message]})


def test_a_request_sends_a_files_content_and_a_decimals_every_digit(http):
    input = '{"scan": {"name": "a.txt", "data": "b2Fr"}, "fee": 12345678901234567890.10}'
    reply = http.post("/runs?wait=true", content=f'{{"program": "main", "input": {input}}}')
    assert reply.json()["output"] == "Seen."
    assert all(each in http.heard() for each in ("\\noak\\n", "12345678901234567890.10", "Sum it"))
    schema = http.get("/openapi.json").json()["components"]["schemas"]["mainInput"]
    assert Draft202012Validator(schema).is_valid(json.loads(input))
    assert not Draft202012Validator(schema).is_valid({"scan": "a.txt"})


def test_no_request_can_name_a_path(http, project):
    input = {"scan": str(project.write("own.txt", "oak"))}
    replies = [
        http.post("/runs", json={"program": "main", "input": input}),
        chat(http, {"type": "text", "text": json.dumps(input)}),
        http.post(
            "/v1/chat/completions",
            json={"model": "main", "messages": [{"role": "user", "content": json.dumps(input)}]},
        ),
    ]
    assert [(each.status_code, "no path" in each.text) for each in replies] == [(422, True)] * 3
    assert http.heard() == "[]"


def test_a_chats_attachment_fills_the_file_and_its_text_the_string(http):
    assert chat(http, file("text/csv", b"a"), file("text/csv", b"b")).status_code == 422
    assert "Seen." in chat(http, file("text/csv", b"oak,3"), {"type": "text", "text": "Why?"}).text
    assert all(each in http.heard() for each in ("Why?", "file.csv", "oak,3"))


def test_a_workflows_decimal_keeps_every_digit_too(app):
    @workflow
    async def pay(fee: Decimal, rate: float) -> str:
        return f"{fee} {rate}"

    body = '{"program": "pay", "input": {"fee": 12345678901234567890.10, "rate": 0.50}}'
    reply = app(pay).post("/runs?wait=true", content=body)
    assert reply.json()["output"] == "12345678901234567890.10 0.5"
