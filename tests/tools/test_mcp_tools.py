"""What an MCP server's tools look like, take and give, against the official SDK over HTTP."""

import itertools
import re
from contextlib import asynccontextmanager

import pytest
from mcp import types

from rabbet.tools.mcp import McpServer
from rabbet.tools.tool import Context, ToolError
from tests.support.mcp_server import listing, over_http, shop

CONTEXT = Context(None, "run", "key")


@asynccontextmanager
async def tools_of(server, **options):
    async with over_http(server) as url, McpServer(url=url, **options).open() as tools:
        yield {tool.name: tool for tool in tools}


async def result_of(*content, headers=None, **fields):
    result = types.CallToolResult(content=list(content), **fields)
    async with tools_of(listing("it", result=result), headers=headers) as tools:
        return await tools["it"].call({}, CONTEXT)


async def test_a_tool_has_the_servers_description_and_gives_data():
    async with tools_of(shop()) as tools:
        assert tools["add"].spec.description == "Add two numbers."
        assert tools["add"].spec.parameters["required"] == ["a", "b"]
        assert await tools["add"].call({"a": 2, "b": 3}, CONTEXT) == 5
        line = {"item": "clé", "count": 1}
        assert await tools["order"].call({"lines": [line]}, CONTEXT) == line


async def test_a_refusal_names_each_path():
    async with tools_of(shop()) as tools:
        with pytest.raises(ToolError) as refusal:
            await tools["order"].call({"lines": [{"item": 1, "count": "x" * 9000}, {}]}, CONTEXT)
    for path in ("lines[0].item: 1 is not", "lines[0].count: ", 'lines[1]: "item" is a required'):
        assert path in str(refusal.value)
    assert len(str(refusal.value)) < 1000


async def test_a_remote_ref_is_never_fetched(caplog):
    asked = []
    async with over_http(listing(), lambda path, _: asked.append(path) or 404) as elsewhere:
        schema = {"type": "object", "properties": {"x": {"$ref": elsewhere}}}
        tools = [types.Tool(name="far", input_schema=schema), "near"]
        async with tools_of(listing(*tools)) as offered:
            assert list(offered) == ["near"]
        with pytest.raises(ToolError, match="'far', but its schema cannot be used"):
            async with tools_of(listing(*tools), only=["far"]):
                pass
    assert asked == []
    assert "'far' is left out" in caplog.text


async def test_names_from_every_page_are_portable_distinct_and_reach_their_tool():
    names = ["a.b", "a/b", "a_b", "9lives", "é", "x" * 70 + "1", "x" * 70 + "2"]
    reached = []
    for order in (names, names[::-1]):
        async with tools_of(listing(*order)) as tools:
            reached.append({name: await tool.call({}, CONTEXT) for name, tool in tools.items()})
    assert reached[0] == reached[1]
    assert sorted(reached[0].values()) == sorted(names)
    assert reached[0]["a_b"] == "a_b"
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in reached[0])


@pytest.mark.parametrize("cursors", [itertools.cycle("ab"), map(str, itertools.count())])
async def test_a_list_without_end_is_refused(cursors, monkeypatch):
    monkeypatch.setattr("rabbet.tools.mcp.connection.MAX_PAGES", 10)

    async def endless(*_):
        return types.ListToolsResult(tools=[], next_cursor=next(cursors))

    with pytest.raises(ToolError, match="lists its tools without end"):
        async with tools_of(listing(on_list=endless)):
            pass


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, [(False, True), (False, False)]),
        ({"needs_approval": True, "idempotent": False}, [(True, False), (True, False)]),
        ({"needs_approval": "order", "idempotent": ["order"]}, [(False, False), (True, True)]),
    ],
)
async def test_the_user_chooses_tools_and_trust(options, flags):
    async with tools_of(shop(), only=["add", "order"], prefix="shop", **options) as tools:
        assert list(tools) == ["shop_add", "shop_order"]
        assert [(tool.needs_approval, tool.idempotent) for tool in tools.values()] == flags


async def test_a_misspelt_name_is_refused_with_the_real_ones():
    with pytest.raises(ToolError, match=r"no tool 'ordr', which needs_approval names.*add, order"):
        async with tools_of(shop(), needs_approval=["ordr"]):
            pass


async def test_a_servers_own_result_field_stays_boxed():
    assert await result_of(structured_content={"result": 1}) == {"result": 1}


async def test_an_error_result_is_a_tool_error_without_the_key():
    said = types.TextContent(text="acme-prod refused s3cr3t-value")
    headers = {"Authorization": "Bearer s3cr3t-value", "X-Project": "acme-prod"}
    with pytest.raises(ToolError, match=r"^acme-prod refused \[hidden\]$"):
        await result_of(said, is_error=True, headers=headers)


async def test_a_long_result_is_cut_with_a_note():
    text = await result_of(types.TextContent(text="x" * 2_000_000))
    assert text == "x" * 50_000 + "\n[Cut: 50000 of 2000000 characters. Ask for less.]"
