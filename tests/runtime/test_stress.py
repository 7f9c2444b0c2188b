"""Runs in real processes that are short of descriptors or threads, or whose tools fork."""

import asyncio
import json
import os
import subprocess
import sys
from textwrap import dedent

import pytest

from tests.support.project import COMMAND, user_texts
from tests.support.server import ModelServer, delayed, silent

FORKING_TOOL = '''
    import multiprocessing

    @tool
    def total() -> int:
        """Add in other processes."""
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.apply_async(time.sleep, [600])  # Leaving the block sends its process SIGTERM.
            return sum(pool.map(abs, [2, -2]))
'''


def output_of(command, descriptors=None, **env):
    limit = ["sh", "-c", f'ulimit -n {descriptors} && exec "$@"', "sh"] if descriptors else []
    ran = subprocess.run(
        [*limit, *command], env=os.environ | env, capture_output=True, text=True, timeout=60
    )
    assert ran.returncode == 0, ran.stderr[-2000:]
    return ran.stdout


def items(count):
    return [f"item {number}" for number in range(count)]


def program(source, *arguments):
    return [sys.executable, "-c", dedent(source), *arguments]


def test_400_visits_at_once_with_256_descriptors_keep_every_reply(project, serve):
    project.flow(
        f"- {{ id: each, map: {items(400)}, concurrency: 400, do: [{{ id: w, agent: a }}] }}"
    )
    server = serve(lambda request: delayed(0.3, "Hi."))
    command = [*COMMAND, "run", "main", "go", "--json", "--model", "openai-chat/gpt-4o"]
    run = json.loads(output_of(command, 256, RABBET_RETRIES="0"))
    assert (run["ok"], run["tokens"]["total"], len(server.requests)) == (True, 400 * 15, 400)
    assert run["cost"] > 0


def test_providers_and_event_loops_share_the_descriptors():
    source = """
        import asyncio, sys
        from concurrent.futures import ThreadPoolExecutor
        from rabbet import Agent
        from rabbet.models import endpoint_model

        async def ask(*urls):
            agents = [Agent("a", model=endpoint_model("vllm/m", base_url=url)) for url in urls]
            return len(await asyncio.gather(*(agent.prompt("Hi.") for agent in agents * 60)))

        async def in_turn():  # Each provider leaves idle connections behind.
            return sum([await ask(url) for url in sys.argv[1:]])

        print(asyncio.run(in_turn()), asyncio.run(ask(*sys.argv[1:])))
        print(sum(ThreadPoolExecutor(3).map(lambda url: asyncio.run(ask(url)), sys.argv[1:])))
    """

    def reply(request):
        return delayed(0.1, "Hi.")

    with ModelServer(reply) as a, ModelServer(reply) as b, ModelServer(reply) as c:
        printed = output_of(program(source, a.url, b.url, c.url), 96, RABBET_RETRIES="0")
    assert printed.split() == ["180"] * 3


def test_cancelled_requests_give_up_their_connections_and_their_places_in_the_queue(serve):
    source = """
        import asyncio
        from rabbet import Agent

        async def main():
            streams = [Agent("a").stream("Hang.") for _ in range(100)]
            firsts = [asyncio.ensure_future(anext(stream)) for stream in streams]
            await asyncio.wait(firsts, return_when="FIRST_COMPLETED")
            for first in firsts:
                first.cancel()
            await asyncio.wait(firsts)
            for stream in streams:
                await stream.aclose()
            print(len(await asyncio.gather(*(Agent("a").prompt("Meet.") for _ in range(32)))))

        asyncio.run(main())
    """
    everyone = asyncio.Barrier(32)

    async def reply(request):
        if user_texts(request) == ["Hang."]:
            return silent("Some")
        await everyone.wait()
        return "Hi."

    serve(reply)
    assert output_of(program(source), 64) == "32\n"


def test_waiting_for_a_connection_is_no_timeout(serve):
    source = """
        import asyncio
        from rabbet import Agent

        async def main():
            print(len(await asyncio.gather(*(Agent("a").prompt("Hi.") for _ in range(300)))))

        asyncio.run(main())
    """
    serve(lambda request: delayed(0.6, "Hi."))  # The last request waits for nine before it.
    limits = {"RABBET_RETRIES": "0", "RABBET_IDLE_TIMEOUT": "4.5"}
    assert output_of(program(source), 64, **limits) == "300\n"


@pytest.mark.parametrize("source_of_prices", ["list", "file"])
def test_a_price_that_cannot_be_loaded_is_unknown_only_until_it_can(tmp_path, source_of_prices):
    source = """
        import logging, platformdirs, sys
        from resource import RLIMIT_NOFILE, getrlimit, setrlimit
        from rabbet.events import Tokens
        from rabbet.models import Usage, cost_of

        logging.basicConfig(stream=sys.stdout, format="%(levelname)s")
        usage, usual = Usage("openai", "gpt-4o", Tokens(10, 5)), getrlimit(RLIMIT_NOFILE)
        setrlimit(RLIMIT_NOFILE, (3, usual[1]))
        print(cost_of(usage), cost_of(usage))
        setrlimit(RLIMIT_NOFILE, usual)
        print(cost_of(usage) > 0)
    """
    prices = tmp_path / "prices.json"
    prices.write_text('{"openai/gpt-4o": {"input": 1, "output": 2}}')
    env = {"RABBET_PRICES": str(prices)} if source_of_prices == "file" else {}
    assert output_of(program(source), **env) == "WARNING\nNone None\nTrue\n"


AGENT_WITH = """
        import asyncio, threading
        from rabbet import Agent
        from rabbet.models import ScriptedModel, call

        def agent_with(function):
            model = ScriptedModel([call(function.__name__), "Done."])
            return Agent("a", model=model, tools=[function])

        def quick() -> str:
            "Answer at once."
            return "ok"
"""


@pytest.mark.parametrize(
    "inner",
    [
        "agent_with(quick).prompt_sync('Go.')",
        "asyncio.run_coroutine_threadsafe(agent_with(quick).prompt('Go.'), loop).result()",
    ],
    ids=["own loop", "same loop"],
)
def test_300_sync_tools_can_each_run_an_agent_with_a_sync_tool(inner):
    source = f"""
        started, crowded = [], threading.Event()

        def outer() -> str:
            "Run an agent."
            started.append(1)
            if len(started) >= 256:
                crowded.set()
            crowded.wait()
            answers.append({inner}.text)
            return "ok"

        async def main():
            await asyncio.gather(*(agent_with(outer).prompt("Go.") for _ in range(300)))

        loop, answers = asyncio.new_event_loop(), []
        loop.run_until_complete(main())
        print(answers.count("Done."))
    """
    assert output_of(program(AGENT_WITH + source), 2048) == "300\n"


def test_tools_still_start_after_256_calls_hung_and_were_given_up():
    source = """
        hung = []

        def hang() -> str:
            "Never return."
            hung.append(1)
            threading.Event().wait()

        async def main():
            turns = [asyncio.create_task(agent_with(hang).prompt("Go.")) for _ in range(256)]
            while len(hung) < 256:
                await asyncio.sleep(0.01)
            for turn in turns:
                turn.cancel()
            print((await agent_with(quick).prompt("Go.")).text)

        asyncio.run(main())
    """
    assert output_of(program(AGENT_WITH + source)) == "Done.\n"


@pytest.mark.parametrize("count", [1, 16])
def test_tools_can_use_multiprocessing(project, count):
    project.tools(FORKING_TOOL)
    step = "{ id: add, tool: total }"
    project.flow(f"- {{ id: each, map: {items(count)}, concurrency: 16, do: [{step}] }}")
    run = json.loads(output_of([*COMMAND, "run", "main", "go", "--json"]))
    assert run["ok"] and len(run["output"]) == count
