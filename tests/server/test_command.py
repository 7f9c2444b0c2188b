"""`rabbet serve` as a process: killed, signalled, reloaded, and two of it on one store."""

import itertools
import json
import re
import subprocess
from contextlib import ExitStack

import pytest

from rabbet.blocking import block_on
from rabbet.store import open_store
from tests.support.llama import SMALL_MODEL, cached_model
from tests.support.pages import ROOT, blocks
from tests.support.postgres import PostgresServer
from tests.support.project import COMMAND, wait_until
from tests.support.server import call, paused
from tests.support.serving import CLIENTS, TOKEN, Page, client_of

SHOP = '''
import time
from pathlib import Path
from rabbet import Agent, tool

@tool(needs_approval=True)
def refund(name: str) -> str:
    """Pay money back."""
    with open("refunds.txt", "a") as refunds:
        print(name, file=refunds)
    return "paid"

def ship() -> str:
    """Ship it."""
    refund.function("shipped")
    while not Path("go").exists():
        time.sleep(0.01)
    return "shipped"

clerk = Agent("clerk", "Be a clerk.", tools=[refund, ship])
'''


@pytest.fixture
def servers(project, monkeypatch):
    """Start `rabbet serve` processes, all at once. Each has its `url`."""
    project.write("shop.py", SHOP)
    monkeypatch.setenv("RABBET_SERVE_TOKEN", TOKEN)
    with ExitStack() as stack:

        def start(count, *arguments):
            command = [*COMMAND, "serve", *(arguments or ["shop.py:clerk"]), "--port", "0"]
            started = [
                subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(count)
            ]
            for process in started:
                stack.enter_context(process)
                stack.callback(process.terminate)
                process.url = process.stdout.readline().strip()
            return started

        yield start


def kill(process):
    process.kill()
    process.wait()


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_sigkill_in_mid_stream_and_while_an_approval_waits(
    serve, browser, servers, project, gate, monkeypatch, store
):
    """On PostgreSQL a second server runs all the while, and requests go to each in turn."""
    asked = set()

    def reply(body):
        last = body["messages"][-1]["content"]
        if last == "paid":
            return "It is refunded."
        if last.startswith("Refund"):
            return call("refund", name=last.split()[1])
        if last not in asked:
            asked.add(last)
            return paused("Hello, and", gate, " never seen.")
        return "Good day to you."

    serve(reply)
    with ExitStack() as stack:
        if store == "postgres":
            monkeypatch.setenv("RABBET_STORE", stack.enter_context(PostgresServer()).url())
        live = servers(2 if store == "postgres" else 1)
        stack.callback(lambda: [kill(each) for each in live])
        pages = {name: Page(browser, name, live[0].url, "clerk", id=name) for name in CLIENTS}
        turns = itertools.count()

        def replace_the_first():
            kill(live.pop(0))
            live.extend(servers(1))

        def at_either(page):
            page.move_to(live[next(turns) % len(live)].url)
            return page

        for name, page in pages.items():
            page.begin("send", f"Hello from {name}")
            page.until_shown("Hello, and")
        replace_the_first()
        for name, page in pages.items():
            assert page.end().error
            assert at_either(page).reconnect().texts == ["Good day to you."]
            assert at_either(page).send(f"Refund {name}").calls == [
                ["refund", {"name": name}, None]
            ]
        replace_the_first()
        for name, page in pages.items():
            for state in (at_either(page).approve(True), at_either(page).reload()):
                assert (state.texts, state.error) == (["Good day to you.", "It is refunded."], None)
                assert state.calls == [["refund", {"name": name}, "paid"]]
    assert project.read("refunds.txt").split() == list(CLIENTS)


def test_sigterm_waits_for_a_call_and_the_next_server_takes_the_run_up(
    serve, servers, project, gate
):
    served = serve(
        [paused("Slow", gate, "."), call("ship"), paused("Sl", gate, "ow."), *["Done."] * 2]
    )
    [first] = servers(1, "shop.py:clerk", "--drain", "3s")
    with client_of(first.url) as http:
        for number, run in enumerate(("talking", "shipping"), 1):
            http.post("/runs", json={"program": "clerk", "input": "Go.", "run": run})
            wait_until(lambda number=number: len(served.requests) == number)
    wait_until((project.path / "refunds.txt").exists)
    first.terminate()
    wait_until(lambda: block_on(open_store().summary("talking")).status == "interrupted")
    project.write("go", "")
    assert first.wait() == 0
    gate.set()
    servers(1)
    wait_until(lambda: len(block_on(open_store().runs(status="done"))) == 2)
    assert project.read("refunds.txt") == "shipped\n"


def test_reload_serves_the_edited_file_with_the_same_token(serve, servers, project, monkeypatch):
    serve(lambda body: body["messages"][0]["content"])
    monkeypatch.delenv("RABBET_SERVE_TOKEN")
    [process] = servers(1, "shop.py:clerk", "--reload")
    token = dict([process.stdout.readline().strip().split(": ")])
    with client_of(process.url) as http:

        def instructions():
            headers = {**token, "Connection": "close"}
            body = {"program": "clerk", "input": "Hi."}
            return http.post("/runs?wait=true", json=body, headers=headers).json().get("output")

        assert instructions() == "Be a clerk."
        project.write("shop.py", SHOP.replace("Be a clerk.", "Be a baker."))
        wait_until(lambda: instructions() == "Be a baker.", pause=0.5)


def test_the_readmes_chat_on_the_embedded_model(servers, monkeypatch):
    cached_model()
    monkeypatch.setenv("RABBET_MODEL", SMALL_MODEL)
    readme = blocks(ROOT / "README.md")
    [(token, program)] = re.findall(
        r"TOKEN=(\S+) rabbet serve (\S+)", (ROOT / "README.md").read_text()
    )
    [client] = [block.text for block in readme if "from openai" in block.text]
    monkeypatch.setenv("RABBET_SERVE_TOKEN", token)
    [process] = servers(1, str(ROOT / program))
    client = client.replace("http://127.0.0.1:7723", process.url)
    exec(client.replace("Hi!", "What is the capital of France?"), names := {})
    assert "Paris" in names["reply"].choices[0].message.content


def test_the_dockerfiles_command_serves_the_support_example(serve, servers, project):
    serve(["Hello."])
    project.write("support.py", (ROOT / "examples/support.py").read_text())
    last_line = (ROOT / "examples/deploy/Dockerfile").read_text().splitlines()[-1]
    [process] = servers(1, *json.loads(last_line.removeprefix("CMD"))[2:], "--host", "127.0.0.1")
    with client_of(process.url) as http:
        body = {"program": "support", "input": "Hi."}
        assert http.post("/runs?wait=true", json=body).json()["output"] == "Hello."
