"""MCP servers as they are: results that repeat themselves, old schemas and garbled replies."""

import base64
import json
import sys
from pathlib import Path

import jsonschema_rs
import pytest
from mcp import types

from rabbet import Media
from rabbet.tools.mcp import McpServer
from rabbet.tools.tool import Context, OutcomeUnknown, ToolError
from tests.support.mcp_server import listing, over_http

CONTEXT = Context(None, "run", "key")
PNG = Media("image/png", b"\x89PNG" + bytes(range(200)))
PNG_64 = base64.b64encode(PNG.data).decode()
IMAGE = {"type": "image", "data": PNG_64, "mimeType": "image/png"}
LONG = 'She said "yes".\n' * 20


def raw(pages, **options):
    script = Path(__file__).parents[1] / "support" / "raw_mcp_server.py"
    return McpServer(sys.executable, ["-PS", script, json.dumps(pages)], **options)


def page(*names, **fields):
    return {"tools": [{"name": n, "inputSchema": {"type": "object"}} for n in names], **fields}


def text(words):
    return {"type": "text", "text": words}


def blob(data, media_type):
    encoded = base64.b64encode(data).decode()
    resource = {"uri": "x://1", "blob": encoded, "mimeType": media_type}
    return {"type": "resource", "resource": resource}


def reply(*content, **fields):
    result = json.dumps({"content": content, **fields})
    return f'{{"jsonrpc":"2.0","id":ID,"result":{result}}}'


async def printed(line, **options):
    async with raw({"first": page("say")}, **options).open() as [say]:
        return await say.call({"line": line}, CONTEXT)


@pytest.mark.parametrize(
    ("content", "data", "value"),
    [
        ([text("2 of 90 rows.")], {"rows": [1, 2]}, '2 of 90 rows.\n{"rows":[1,2]}'),
        ([text('{\n "n": 1\n}')], {"n": 1}, {"n": 1}),
        ([text("Stale!"), text('{"n": 1}')], {"n": 1}, 'Stale!\n{"n":1}'),
        ([text('{"n": 1, "more": 2}')], {"n": 1}, '{"n": 1, "more": 2}\n{"n":1}'),
        ([text(LONG)], {"content": LONG}, LONG),
        ([text('{"a": 1}')], {"content": '{"a": 1}'}, '{"a": 1}'),
        ([text("a"), text("b")], {"out": {"lines": ["a", "b"]}}, "a\nb"),
        ([text(LONG)], {"body": LONG, "n": 1}, LONG + '\n{"body":"[given above]","n":1}'),
        (
            [text('{"n": 12345678901234567.89}')],
            {"n": 12345678901234567.89},
            '{"n": 12345678901234567.89}',
        ),
        ([blob(b"[1]", "application/json; charset=utf-8")], None, "[resource x://1]\n[1]"),
        ([text("Done.")], {}, "Done."),
        ([text("Look:"), IMAGE], None, ["Look:", PNG]),
        ([IMAGE], {"content": [IMAGE]}, [PNG]),
        ([IMAGE], {"png": PNG_64, "w": 1}, [PNG, '{"png":"[given above]","w":1}']),
        ([IMAGE | {"data": f"data:image/png;base64,{PNG_64}"}], None, [PNG]),
        ([IMAGE | {"data": "?"}], None, "[image/png, not shown, since it is not valid base64]"),
        (
            [blob(b"%PDF-", "application/pdf")],
            None,
            ["[resource x://1]", Media("application/pdf", b"%PDF-")],
        ),
        ([blob("clé".encode(), "text/plain")], None, "[resource x://1]\nclé"),
        (
            [
                {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
                {"type": "resource", "resource": {"uri": "x://1", "text": "milk"}},
                {"type": "resource_link", "uri": "x://2", "name": "more", "description": "Eggs."},
            ],
            None,
            "[audio of type audio/wav, not shown]\n[resource x://1]\nmilk\n"
            "[link to more: x://2] Eggs.",
        ),
    ],
)
async def test_the_model_gets_everything_once_and_plainly(content, data, value):
    assert await printed(reply(*content, structuredContent=data)) == value


async def test_text_around_an_image_is_cut_as_one_and_hides_keys():
    line = reply(text("s3cr3t-value" + "x" * 30_000), IMAGE, text("y" * 30_000), IMAGE)
    first, image, second, last, note = await printed(line, env={"TOKEN": "s3cr3t-value"})
    assert first.startswith("[hidden]x") and len(first + second) == 50_000
    assert (image, last, note) == (PNG, PNG, "[Cut: 50000 of 60008 characters. Ask for less.]")


async def test_one_odd_schema_does_not_cost_the_other_tools(caplog):
    odd = {
        "none": {},
        "empty": {"inputSchema": {}},
        "nulls": {"inputSchema": {"type": "object", "properties": None, "required": None}},
        "lists": {"inputSchema": {"type": "object"}, "outputSchema": {"type": "array"}},
        "scalar": {"inputSchema": {"type": "string"}},
    }
    listed = [{"name": name, **fields} for name, fields in odd.items()]
    async with raw({"first": {"tools": listed}}).open() as tools:
        assert [each.name for each in tools] == ["none", "empty", "nulls", "lists"]
        for each in tools:
            assert await each.call({"line": reply(text("Hi."))}, CONTEXT) == "Hi."
    assert "'scalar' is left out" in caplog.text


async def test_an_error_has_its_text_and_its_data():
    line = reply(text("No."), IMAGE, structuredContent={"retry": 5}, isError=True)
    with pytest.raises(ToolError) as caught:
        await printed(line)
    assert str(caught.value) == 'No.\n[image/png, not shown]\n{"retry":5}'


@pytest.mark.parametrize(
    "line",
    [
        reply(text("cut"))[:-9],
        reply(text("half a pair: \ud83d")),
        '{"result":{"content":[{"type":"text","text":"a "b""}]},"jsonrpc":"2.0","id":ID}',
        '{"result":{"content":[{"type":"te',
        '{"jsonrpc":"2.0","id":ID,"result":null}',
        '{"jsonrpc":"2.0","id":ID,"result":{"content":"text"}}',
        '{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Parse error"}}',
    ],
)
async def test_a_garbled_reply_fails_its_call_at_once_and_the_next_call_works(line):
    async with raw({"first": page("say")}, timeout=20).open() as [say]:
        with pytest.raises(OutcomeUnknown, match=r"parse|validation error"):
            await say.call({"line": line}, CONTEXT)
        assert await say.call({"line": reply(text("Fine."))}, CONTEXT) == "Fine."


async def test_a_servers_log_is_passed_over():
    log = ["Ready", "{'id': 1}", '{"id":ID,"error":"slow"}', '{"jsonrpc":"2.0","method":"x","p', ""]
    assert await printed("\n".join([*log, "working..." + reply(text("Fine."))])) == "Fine."


@pytest.mark.parametrize(
    "pages",
    [
        {"first": page("a", nextCursor=""), "": page("b")},
        {"first": page("a", nextCursor=""), "": page(nextCursor="2"), "2": page("b")},
        {"first": page("a", "b", nextCursor="")},
        dict.fromkeys(["first", ""], page("a", "b", nextCursor=""))
        | {"2": page("never asked for")},
        dict.fromkeys(["first", ""], page("a", nextCursor="2")) | {"2": page("b", nextCursor="")},
    ],
)
async def test_an_empty_cursor_loses_no_page_and_repeats_none(pages):
    async with raw(pages).open() as tools:
        assert [tool.name for tool in tools] == ["a", "b"]


async def test_a_tool_that_needs_tasks_is_left_out(caplog):
    listed = page("required", "optional")
    for tool in listed["tools"]:
        tool["execution"] = {"taskSupport": tool["name"]}
    async with raw({"first": listed}).open() as tools:
        assert [tool.name for tool in tools] == ["optional"]
    assert "'required' is left out" in caplog.text
    with pytest.raises(ToolError, match="runs only as a task"):
        async with raw({"first": listed}, only=["required"]):
            pass


@pytest.mark.parametrize("draft", [None, "03", "04", "07"])
async def test_a_schema_of_an_older_draft_is_offered_as_the_newest_and_keeps_its_rules(draft):
    properties = {
        "pair": {"items": [{"type": "string"}, {"type": "integer"}], "additionalItems": False},
        "same": {"$ref": "#/properties/pair/items/1"},
        "size": {"minimum": 0, "exclusiveMinimum": True, "maximum": 9, "exclusiveMaximum": False},
        "id": {"type": "any", "required": True},
        "word": {"$ref": "#word"},
    }
    schema = {
        "type": "object",
        "properties": properties,
        "dependencies": {"same": ["pair"]},
        "definitions": {"word": {"id": "#word", "type": "string"}},
    }
    if draft:
        schema["$schema"] = f"http://json-schema.org/draft-{draft}/schema#"
    async with raw({"first": {"tools": [{"name": "t", "inputSchema": schema}]}}).open() as [tool]:
        good = {"pair": ["a", 1], "same": 2, "size": 9, "id": None, "word": "w"}
        assert jsonschema_rs.Draft202012Validator(tool.spec.parameters).is_valid(good)
        tool.check(good)
        changes = [{"pair": [1]}, {"pair": ["a", 1, 2]}, {"same": "2"}, {"size": 0}, {"word": 1}]
        for bad in [*(good | change for change in changes), {}, {"id": 1, "same": 2}]:
            with pytest.raises(ToolError, match="were refused"):
                tool.check(bad)


async def test_a_gateways_error_leaves_a_call_in_doubt_and_a_refusal_does_not():
    statuses = []
    done = types.CallToolResult(content=[types.TextContent(text="Paid.")])
    async with (
        over_http(listing("pay", result=done), lambda *_: statuses and statuses.pop()) as url,
        McpServer(url=url).open() as [pay],
    ):
        for status in (500, 502, 504, 524, 401, 429, 503):
            statuses.append(status)
            with pytest.raises(ToolError) as caught:
                await pay.call({}, CONTEXT)
            is_unknown = status in (500, 502, 504, 524)
            assert (caught.type is OutcomeUnknown) == is_unknown
            assert not is_unknown or f"HTTP {status}" in str(caught.value)
        assert await pay.call({}, CONTEXT) == "Paid."
