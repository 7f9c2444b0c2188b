"""The `_sync` functions keep the main thread's event loop, and run on their caller's thread."""

import asyncio
import contextvars
import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from textwrap import dedent

import pytest

from rabbet import Agent
from rabbet.models import ScriptedModel, call
from tests.support import server as wire
from tests.support.needs import PROJECT


def result_of(function):
    agent = Agent("a", model=ScriptedModel([call(function.__name__), "Done."]), tools=[function])
    return agent.prompt_sync("Go.").steps[0].tool_calls[0].result


async def loop_id() -> int:
    """Say which loop this is."""
    return id(asyncio.get_running_loop())


def nested() -> int:
    """Run an agent."""
    return result_of(loop_id)


def test_the_main_threads_calls_share_the_loop_in_a_notebook_too():
    async def notebook():
        return result_of(loop_id)

    assert result_of(loop_id) == result_of(loop_id) == asyncio.run(notebook())


def test_each_threads_tools_see_its_own_thread_locals():
    local, all_begun = threading.local(), threading.Barrier(3)

    async def who() -> str:
        """Say who."""
        await asyncio.to_thread(all_begun.wait, 60)
        return local.user

    def serve(user):
        local.user = user
        return result_of(who)

    with ThreadPoolExecutor(2) as threads:
        others = threads.map(serve, ["Bo", "Cy"])
        assert [serve("Ann"), *others] == ["Ann", "Bo", "Cy"]


def test_async_tools_have_the_callers_thread_and_context():
    user = contextvars.ContextVar("user")

    async def ask() -> str:
        """Use what belongs to the caller."""
        name = database.execute("SELECT ?", [user.get()]).fetchone()[0]
        user.set("changed")
        return name

    with closing(sqlite3.connect(":memory:")) as database:
        for name in ("Ann", "Bo"):
            user.set(name)
            assert (result_of(ask), user.get()) == (name, name)


@pytest.mark.parametrize("through_a_thread", [False, True])
def test_an_async_tool_that_blocks_on_a_call_is_no_deadlock(through_a_thread):
    async def outer() -> int:
        """Block the loop until an agent has run."""
        with ThreadPoolExecutor(1) as threads:
            return threads.submit(result_of, nested).result() if through_a_thread else nested()

    inner = result_of(outer)
    assert isinstance(inner, int) and inner != result_of(loop_id)


def test_an_exit_ends_only_the_call_that_raised_it():
    exited = threading.Event()

    async def leave(deps):
        sys.exit(3)

    async def stay() -> str:
        """Run the loop while another call exits."""
        leaving.append(threads.submit(leaver.prompt_sync, "Go."))
        leaving[0].add_done_callback(lambda _: exited.set())
        await asyncio.to_thread(exited.wait)
        return "stayed"

    leaver, leaving = Agent("a", instructions=leave, model=ScriptedModel([])), []
    with ThreadPoolExecutor(2) as threads:
        assert threads.submit(result_of, stay).result() == "stayed"
    assert leaving[0].exception().code == 3


def output_of(source, **env):
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", dedent(source)]
    ran = subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=60, cwd=PROJECT
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    return ran.stdout.split()


def calling(tool):
    def reply(body):
        last = body["messages"][-1]
        return last["content"] if last["role"] == "tool" else wire.call(tool)

    return reply


def test_a_module_level_client_lasts_through_calls_a_fork_and_ctrl_c(serve):
    source = """
        import asyncio, os, signal, sys, warnings, httpx2
        from rabbet import Agent
        from rabbet.models import ScriptedModel, call

        client = httpx2.AsyncClient(base_url=os.environ["SHOP"])

        async def fetch() -> str:
            "Ask the shop."
            return (await client.post("/stock", json={})).text

        async def interrupted() -> str:
            "Press Ctrl-C."
            try:
                os.kill(os.getpid(), signal.SIGINT)
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.01)
                print("tidied")

        async def close() -> str:
            "Close the client."
            await client.aclose()

        def use(tool):
            model = ScriptedModel([call(tool.__name__), "Done."])
            Agent("a", model=model, tools=[tool]).prompt_sync("Go.")

        agent = Agent("a", tools=[fetch])
        print(agent.prompt_sync("Go.").text, agent.prompt_sync("Go.").text, flush=True)
        if not os.fork():
            warnings.simplefilter("ignore", ResourceWarning)  # For the client that it drops.
            client = httpx2.AsyncClient(base_url=os.environ["SHOP"])
            print(agent.prompt_sync("Go.").text)
            use(close)
            sys.exit()
        print(os.wait()[1], agent.prompt_sync("Go.").text)
        try:
            use(interrupted)
        except KeyboardInterrupt:
            print("interrupted", agent.prompt_sync("Go.").text)
        use(close)
    """
    models = serve(calling("fetch"))
    with wire.ModelServer(lambda body: wire.raw("12")) as shop:
        said = output_of(source, SHOP=shop.origin)
    assert said == ["12", "12", "12", "0", "12", "tidied", "interrupted", "12"]
    assert len(set(shop.peers)) == len(set(models.peers)) == 2  # The parent's, and the child's.


def test_greenlets_call_at_once_under_gevent(serve):
    source = """
        from gevent import monkey; monkey.patch_all()
        import gevent, time
        from rabbet import Agent, ScriptedModel

        started = []

        def meet() -> str:
            "Wait for the others, and run an agent."
            started.append(1)
            while len(started) < 3:
                time.sleep(0.01)
            return Agent("inner", model=ScriptedModel(["met"])).prompt_sync("Go.").text

        agent = Agent("a", tools=[meet])
        jobs = [gevent.spawn(agent.prompt_sync, "Go.") for _ in range(3)]
        print(*(job.get().text for job in jobs), agent.run_sync("Go.").status)
    """
    serve(calling("meet"))
    assert output_of(source) == ["met", "met", "met", "done"]


def test_an_mcp_server_lasts_between_calls_and_ends_with_its_object_or_the_program():
    source = """
        import asyncio, gc, os, sys
        from rabbet import Agent
        from rabbet.models import ScriptedModel, call
        from rabbet.tools.mcp import McpServer
        from tests.support.mcp_server import SHOP_ARGS

        def pid_of(server):
            agent = Agent("a", model=ScriptedModel([call("pid"), "."]), tools=[server])
            return agent.prompt_sync("Go.").steps[0].tool_calls[0].result

        server = McpServer(sys.executable, SHOP_ARGS)
        first = pid_of(server)
        print(pid_of(server) == first)
        server = McpServer(sys.executable, SHOP_ARGS)
        gc.collect()
        try:
            while last := pid_of(server):
                os.kill(first, 0)
        except ProcessLookupError:
            print(last)
    """
    is_same, last = output_of(source)
    assert is_same == "True"
    with pytest.raises(ProcessLookupError):
        os.kill(int(last), 0)
