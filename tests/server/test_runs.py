"""The routes under /runs, the guards around them, and the server's limits."""

import asyncio
import runpy
import socket
import threading

import httpx2
import jsonschema
import pytest
from pydantic import BaseModel
from starlette.testclient import TestClient

from rabbet import Agent, ScriptedModel, load_flow, models, step, workflow
from rabbet.blocking import block_on
from rabbet.server import create_app, sse
from rabbet.store import open_store
from tests.support.pages import ROOT
from tests.support.project import wait_until
from tests.support.server import KEY, call, error, paused, submit
from tests.support.serving import HEADERS, TOKEN, events_in, on_loopback


class Order(BaseModel):
    item: str
    count: int


@workflow
async def total(price: int, count: int) -> int:
    return price * count


def start(http, program="clerk", input="Hello.", wait=True, **more):
    body = {"program": program, "input": input, **more}
    return http.post("/runs", json=body, params={"wait": wait})


def stored():
    return block_on(open_store().runs())


def test_each_kind_of_program_runs_and_fits_the_openapi_document(serve, app, project):
    serve([submit({"item": "lamp", "count": 2}), "Hi."])
    project.agent("greeter")
    project.flow("[{ id: greet, agent: greeter, reads: [input] }]", greet="Greet.")
    http = app(Agent("clerk", output=Order), total, load_flow("main"))
    document = http.get("/openapi.json").json()

    def fits(value, schema):
        return jsonschema.Draft202012Validator({**document, **schema}).is_valid(value)

    request = document["paths"]["/runs"]["post"]["requestBody"]["content"]["application/json"]
    for name, input, output in [
        ("clerk", "Two lamps.", {"item": "lamp", "count": 2}),
        ("total", {"price": 3, "count": 4}, 12),
        ("main", "Hello.", "Hi."),
    ]:
        run = start(http, name, input).json()
        assert (run["output"], http.get(f"/runs/{run['run']}").json()) == (output, run)
        assert fits({"program": name, "input": input}, request["schema"])
        assert fits(run, {"$ref": "#/components/schemas/Run"})
        assert not fits({"program": name, "input": [1]}, request["schema"])
        assert start(http, name, [1]).status_code == 422


def test_events_go_on_from_an_id_through_an_approval(serve, app, refund, paid):
    serve([call("refund", cents=5), "It is paid."])
    http = app(Agent("clerk", tools=[refund]))
    started = start(http, wait=False, run="order-17")
    assert (started.status_code, started.json()["run"]) == (202, "order-17")
    first = events_in(response := http.get("/runs/order-17/events"))
    assert [each["kind"] for each in first] == ["tool_call", "result"]
    assert first[-1]["result"]["waiting"][0]["args"] == {"cents": 5}
    last_id = {"Last-Event-ID": response.text.split("id: ")[-1].partition("\n")[0]}
    assert http.get("/runs/order-17/events", headers=last_id).status_code == 204

    assert http.post("/runs/order-17/answer", json={"value": True}).status_code == 202
    rest = events_in(http.get("/runs/order-17/events", headers=last_id))
    assert (rest[0]["result"], paid) == ("paid 5", [5])
    assert (
        "".join(each["text"] for each in rest[1:-1])
        == rest[-1]["result"]["output"]
        == "It is paid."
    )
    assert http.post("/runs/order-17/answer", json={"value": True}).status_code == 409
    assert start(http, run="order-17").json()["output"] == "It is paid."
    assert start(http, input="Another.", run="order-17").status_code == 409
    assert http.get("/runs/order-1").status_code == 404
    assert http.get("/runs/order-17/events?after=x").status_code == 400


def test_stop_and_resume(serve, app, gate):
    served = serve([paused("Once", gate, "."), error(400, f"Bad key {KEY}."), "At last."])
    http = app(Agent("clerk"))
    run = start(http, wait=False).json()["run"]
    wait_until(lambda: served.requests)
    assert http.post(f"/runs/{run}/stop").json()["status"] == "stopped"
    failed = http.post(f"/runs/{run}/resume?wait=true")
    assert failed.json()["error"]["kind"] == "provider" and KEY not in failed.text
    assert http.post(f"/runs/{run}/resume?wait=true").json()["output"] == "At last."


@pytest.mark.parametrize(
    ("busy", "status", "ends"),
    [
        ("queue", 202, ["done", "done"]),
        ("reject", 409, ["done"]),
        ("interrupt", 202, ["done", "stopped"]),
    ],
)
def test_a_second_message_during_a_turn(serve, app, gate, busy, status, ends):
    served = serve([paused("One", gate, "."), "Two."])
    http = app(Agent("clerk"), busy=busy)
    start(http, input="First.", wait=False, conversation="c", run="first")
    wait_until(lambda: served.requests)
    assert start(http, input="First.", wait=False, conversation="c", run="first").status_code == 202
    assert start(http, input="Second.", wait=False, conversation="c").status_code == status
    gate.set()
    wait_until(lambda: [run.status for run in stored()] == ends, 30)
    assert served.requests[-1]["messages"][0]["content"].startswith("First.")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"program": "triage", "input": "A shipped flow."}, 404),
        ({"program": "examples/support.py:support", "input": "x"}, 404),
        *(
            ({"program": "clerk", "input": "x", key: "x"}, 422)
            for key in ("model", "tree", "deps", "media", "store")
        ),
        ({"program": "clerk"}, 422),
        ({"program": "clerk", "input": "x", "run": "a b"}, 422),
        ({"program": "clerk", "input": "x", "tags": {"a": 1}}, 422),
        ({"program": "clerk", "input": "x", "conversation": "a\0"}, 422),
        ({"program": "total", "input": {"price": 1, "count": 1}, "conversation": "c"}, 422),
        ([], 422),
        (b"{", 400),
        (b"\xff", 400),
        (b"[" * 900, 400),
        (b" " * 1001, 413),
        (iter([b" " * 600] * 2), 413),
    ],
)
def test_a_bad_request_starts_nothing(app, body, status):
    http = app(Agent("clerk", model="local/unused"), total, max_body=1000)
    sent = {"json": body} if isinstance(body, dict | list) else {"content": body}
    response = http.post("/runs", **sent)
    assert (response.status_code, stored()) == (status, [])
    assert response.json()["error"]["message"]


def test_only_healthz_needs_no_token_and_cors_is_off_unless_asked_for(app):
    plain, open_to = app(total), app(total, cors=["https://shop.example"])
    for value in ("", "Bearer wrong", b"Bearer \xe9"):
        for path in ("/openapi.json", "/v1/models", "/runs/x", "/vercel/total/c/stream"):
            assert plain.get(path, headers={"Authorization": value}).status_code == 401
    assert plain.get("/healthz", headers={"Authorization": ""}).status_code == 200

    def allowed(http, origin):
        asked = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        return http.options("/runs", headers=asked).headers.get("access-control-allow-origin")

    assert allowed(open_to, "https://shop.example") == "https://shop.example"
    assert (
        allowed(open_to, "https://other.example") is allowed(plain, "https://shop.example") is None
    )


def test_runs_past_the_limit_get_429_until_one_ends(serve, app, gate):
    serve(lambda body: paused("One", gate, "."))
    http = app(Agent("clerk"), max_runs=2)
    statuses = [start(http, wait=False).status_code for _ in range(3)]
    assert (statuses, len(stored())) == ([202, 202, 429], 2)
    gate.set()
    wait_until(lambda: start(http).status_code == 200, 30)


def test_a_reader_that_takes_nothing_is_dropped_and_the_run_is_kept(serve, app, monkeypatch):
    monkeypatch.setattr(sse, "STALL_SECONDS", 0.05)
    write, stalled = sse._write, threading.Event()

    async def noting(send, data):
        try:
            await write(send, data)
        except TimeoutError:
            stalled.set()
            raise

    monkeypatch.setattr(sse, "_write", noting)

    def dump() -> str:
        """Everything."""
        return "x" * 8_000_000

    http = app(Agent("clerk", tools=[dump], model=ScriptedModel([models.call("dump"), "Done."])))
    start(http, run="big")
    with socket.socket() as reader:
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        reader.connect((http.base_url.host, http.base_url.port))
        token = http.headers["Authorization"]
        reader.sendall(
            f"GET /runs/big/events HTTP/1.1\r\nHost: x\r\nAuthorization: {token}\r\n\r\n".encode()
        )
        assert stalled.wait(30)
        assert 0 < len(reader.makefile("rb").read()) < 8_000_000
    assert events_in(http.get("/runs/big/events"))[-1]["result"]["output"] == "Done."


def test_an_error_of_the_application_shows_no_traceback(app, caplog):
    def deps(tags):
        raise ValueError("postgres://secret")

    response = start(app(total, deps=deps), "total", {"price": 1, "count": 1})
    assert response.status_code == 500 and "secret" not in response.text
    assert "postgres://secret" in caplog.text


def test_the_fastapi_example_keeps_its_own_sign_in(serve, monkeypatch):
    serve(["Hello, Ada."])
    monkeypatch.syspath_prepend(ROOT / "examples")
    example = runpy.run_path(str(ROOT / "examples/fastapi_app.py"))
    body = {"program": "support", "input": "Hi"}
    # With no lifespan, as under an application that has none.
    with on_loopback(example["app"]) as http:
        assert http.post("/agents/runs", json=body).status_code == 401
        http.post("/login", json={"name": "ada", "password": example["passwords"]["ada"]})
        assert http.post("/agents/runs?wait=true", json=body).json()["output"] == "Hello, Ada."
        assert http.get("/admin/").status_code == 401
        http.post("/login", json={"name": "admin", "password": example["passwords"]["admin"]})
        assert "support" in http.get("/admin/runs").text
    assert stored()[0].tags == {"user": "ada"}


def test_wrong_settings_are_refused():
    for options in ({"busy": "drop"}, {"cors": "*"}, {"authenticate": "ada"}, {"trees": "."}):
        with pytest.raises((TypeError, ValueError), match=next(iter(options))):
            create_app([total], token="t", **options)


def test_one_app_serves_test_clients_with_and_without_a_lifespan(serve):
    serve(lambda body: "Hi.")
    client = TestClient(create_app([Agent("clerk")], token=TOKEN), headers=HEADERS)
    for _ in range(2):
        with client:
            assert start(client).json()["output"] == "Hi."
        assert start(client).json()["output"] == "Hi."


async def test_resumes_that_come_at_once_keep_to_the_limit_on_runs():
    is_broken, release = [True], asyncio.Event()

    async def work() -> None:
        if is_broken:
            raise ValueError("not yet")
        await release.wait()

    @workflow
    async def job() -> None:
        await step(work)

    runs = [(await job.run()).id for _ in range(4)]
    is_broken.clear()
    app = create_app([job], max_runs=2, token=TOKEN)
    transport = httpx2.ASGITransport(app)
    client = httpx2.AsyncClient(transport=transport, base_url="http://localhost", headers=HEADERS)
    async with app.lifespan(), client as http:
        replies = await asyncio.gather(*(http.post(f"/runs/{run}/resume", json={}) for run in runs))
        release.set()
    assert sorted(reply.status_code for reply in replies) == [202, 202, 429, 429]
