"""Starting, sharing, losing and ending connections to MCP servers."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest

from rabbet.tools.mcp import McpServer
from rabbet.tools.tool import Context, OutcomeUnknown, ToolError
from tests.support.mcp_server import SHOP_ARGS, over_http, shop

KEY = "s3cr3t-value"


def stdio(**options):
    return McpServer(sys.executable, SHOP_ARGS, name="shop", **options)


async def call(tools, name, **args):
    tool = next(tool for tool in tools if tool.name == name)
    return await tool.call(args, Context(None, "run", "key"))


async def use(server, name, **args):
    async with server.open() as tools:
        return await call(tools, name, **args)


async def failure(server):
    with pytest.raises(ToolError) as caught:
        await use(server, "add", a=1, b=1)
    line = str(caught.value)
    assert caught.type is ToolError
    assert line.isprintable()
    assert KEY not in line
    return line


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def test_runs_share_a_process_that_outlives_the_one_that_started_it():
    server = stdio()

    async def run():
        async with server.open() as tools:
            yield await call(tools, "pid")

    first, second, third = run(), run(), run()
    pids = await asyncio.gather(anext(first), anext(second), anext(third))
    assert len(set(pids)) == 1
    await asyncio.gather(first.aclose(), second.aclose())
    assert await use(server, "pid") == pids[0]
    await third.aclose()
    assert not is_running(pids[0])


async def test_a_held_server_stays_open_and_is_started_again_after_it_dies():
    async with stdio() as server:
        first = await use(server, "pid")
        async with server.open() as tools:
            assert await call(tools, "pid") == first
            with pytest.raises(
                OutcomeUnknown, match=r"'shop' closed the connection .* out of stock"
            ):
                await call(tools, "die")
            with pytest.raises(ToolError, match="no longer connected: pid did not run") as caught:
                await call(tools, "pid")
            assert caught.type is ToolError
        second = await use(server, "pid")
        assert second != first
        assert is_running(second)
    assert not is_running(second)


async def test_cancelling_again_and_again_leaves_no_process(tmp_path):
    mark = tmp_path / "pid"
    script = 'echo $$ > "$0.new"; mv "$0.new" "$0"; exec sleep 600'
    run = asyncio.create_task(use(McpServer("sh", ["-c", script, mark]), "add"))
    while not mark.exists():
        await asyncio.sleep(0.01)
    while run.cancel():
        await asyncio.sleep(0.05)
    assert run.cancelled()
    assert not is_running(int(mark.read_text()))


def test_a_loop_that_ends_while_a_stubborn_server_is_closing_leaves_no_process(tmp_path):
    mark = tmp_path / "pid"
    script = 'echo a banner; echo $$ > "$0.new"; "$@"; mv "$0.new" "$0"; exec sleep 60'
    server = McpServer("sh", ["-c", script, mark, sys.executable, *SHOP_ARGS])

    async def main():
        run = asyncio.create_task(use(server, "pid"))
        while not (mark.exists() or run.done()):
            await asyncio.sleep(0.01)

    asyncio.run(main())
    [written] = tmp_path.glob("pid*")
    assert not is_running(int(written.read_text()))


async def test_a_file_entry_reads_variables_late_and_passes_no_other_keys(monkeypatch, tmp_path):
    folder = tmp_path / "my shop"
    folder.mkdir()
    config = {
        "command": sys.executable,
        "args": [*SHOP_ARGS, "${SHOP_PLACE}", "$${KEPT}", "${UNSET_HERE:-else}", 80],
        "env": {"SHOP_TOKEN": "${SHOP_KEY}", "DEBUG": True},
    }
    server = McpServer.from_config("shop", config, cwd=folder)
    monkeypatch.setenv("SHOP_PLACE", "/market/square")
    assert "'shop' needs the environment variable SHOP_KEY" in await failure(server)

    monkeypatch.setenv("SHOP_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-servers")
    seen = await use(server, "surroundings")
    for part in ('"SHOP_TOKEN":"[hidden]"', '"DEBUG":"true"', "/market/square ${KEPT} else 80"):
        assert part in seen
    assert f'"cwd":"{folder}"' in seen
    assert "OPENAI_API_KEY" not in seen
    assert "SHOP_KEY" not in seen


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({}, "either a command or a url"),
        ({"command": "x", "url": "http://127.0.0.1"}, "either a command or a url"),
        ({"command": "x", "headers": {"a": "b"}}, "headers with a url"),
        ({"command": "x", "args": "-v"}, "args"),
        ({"comand": "x"}, "comand"),
        ({"command": "x", "timeout": 0}, "timeout"),
        ("x", "Expected `object`"),
    ],
)
def test_a_bad_entry_is_refused(config, cause):
    with pytest.raises(ValueError, match=f"MCP server 'shop': .*{cause}"):
        McpServer.from_config("shop", config)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"command": "no-such-server -v"}, "cannot run 'no-such-server -v'"),
        ({"command": "sh", "cwd": "no such folder"}, "there is no such folder"),
        (
            {"command": "sh", "args": ["-c", 'echo "Error: bad $T" >&2; echo bye >&2']}
            | {"env": {"T": KEY}},
            "while connecting. It last said: Error: bad [hidden]",
        ),
        (
            {"command": "sh", "args": ["-c", "cat > /dev/null"], "timeout": 0.2},
            "did not answer within its timeout of 0.2 s",
        ),
        ({"url": f"127.0.0.1/mcp?key={KEY}"}, "starts with http://"),
        ({"url": "http://[::1/mcp"}, "starts with http://"),
        ({"url": "http://127.0.0.1", "headers": {"X": f"{KEY}\nY: z"}}, "not one line of ASCII"),
    ],
)
async def test_a_server_that_cannot_start_gives_one_line(options, cause):
    assert cause in await failure(McpServer(**options))


async def test_a_closed_port_gives_one_line():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unlistening.getsockname()[1]}"
        line = await failure(McpServer(url=f"http://me:{KEY}@{host}/mcp?key={KEY}"))
    assert line.startswith(f"MCP server '{host}' could not be reached")


async def test_headers_are_sent_and_a_refusal_gives_its_status(monkeypatch):
    def guard(_, headers):
        return None if headers[b"authorization"] == b"Bearer right" else 401

    async with over_http(shop(), guard) as url:
        config = {"url": url, "headers": {"Authorization": "Bearer ${SHOP_KEY}"}}
        server = McpServer.from_config("shop", config, cwd=".")
        monkeypatch.setenv("SHOP_KEY", KEY)
        assert "HTTP 401: check its headers" in await failure(server)
        monkeypatch.setenv("SHOP_KEY", "right\r\n")
        assert await use(server, "add", a=1, b=2) == 3


async def test_a_call_that_hangs_times_out_and_the_next_works():
    async with over_http(shop()) as url, McpServer(url=url, timeout=2).open() as tools:
        with pytest.raises(OutcomeUnknown, match="timeout of 2 s during a call of hang"):
            await call(tools, "hang")
        assert await call(tools, "add", a=1, b=2) == 3


async def test_a_call_that_could_not_be_sent_is_a_known_failure():
    async with AsyncExitStack() as serving:
        url = await serving.enter_async_context(over_http(shop()))
        async with McpServer(url=url).open() as tools:
            await serving.aclose()
            with pytest.raises(ToolError, match="could not be reached") as caught:
                await call(tools, "add", a=1, b=2)
    assert caught.type is ToolError


def test_the_sdk_is_imported_late_and_its_absence_names_the_cure():
    script = """
import asyncio, sys
sys.modules["mcp"] = None
from rabbet.tools.mcp import McpServer
asyncio.run(McpServer("x").__aenter__())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ToolError: MCP server 'x' needs the mcp extra" in done.stderr
    assert 'pip install ".[mcp]"' in done.stderr
