"""The MCP project's own servers, from npm, used by an agent on a scratch folder."""

import base64
import json
import shutil

from rabbet import Agent, Media
from rabbet.models import ToolMessage, call
from rabbet.tools.mcp import McpServer
from tests.support.needs import missing
from tests.support.scripts import calling

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


async def results_of(program, args, folder, *calls):
    """What the model is told of each call, and the names of the tools that it is offered."""
    if not shutil.which(program):
        missing(f"{program} is not on PATH: .ci/run shows how to install it")
    model = calling(*calls)
    agent = Agent("a", model=model, tools=[McpServer(program, args, cwd=folder)])
    results = [each for each in (await agent.prompt("Go.")).messages if type(each) is ToolMessage]
    assert not any(each.is_error for each in results), results
    return results, [spec.name for spec in model.requests[0].tools]


async def test_the_filesystem_server_gives_a_png_as_an_image_and_a_text_as_itself(tmp_path):
    words, report = 'Line "one".\n\tDeux: é\\n\n', b"%PDF-1.4 " + b"x" * 200
    for name, data in {"a.png": PIXEL, "b.txt": words.encode(), "c.pdf": report}.items():
        (tmp_path / name).write_bytes(data)
    (image, text, pdf, listed), _ = await results_of(
        "mcp-server-filesystem",
        [tmp_path],
        tmp_path,
        call("read_media_file", path=str(tmp_path / "a.png")),
        call("read_text_file", path=str(tmp_path / "b.txt")),
        call("read_media_file", path=str(tmp_path / "c.pdf")),
        call("list_directory", path=str(tmp_path)),
    )
    assert image.media == (Media("image/png", PIXEL),)
    assert image.text == "[attachment 1: image/png, 70 bytes]"
    assert (text.text, text.media) == (words, ())
    assert pdf.media == (Media("application/pdf", report),) and "eHh4" not in pdf.text
    assert listed.text == "[FILE] a.png\n[FILE] b.txt\n[FILE] c.pdf"


async def test_the_everything_server_gives_each_kind_of_content(tmp_path):
    (image, weather, links, text, blob), offered = await results_of(
        "mcp-server-everything",
        ["stdio"],
        tmp_path,
        call("get-tiny-image"),
        call("get-structured-content", location="Chicago"),
        call("get-resource-links", count=2),
        call("get-resource-reference", resourceType="Text", resourceId=1),
        call("get-resource-reference", resourceType="Blob", resourceId=2),
    )
    [logo] = image.media
    assert logo.data.startswith(b"\x89PNG") and len(image.text) < 200
    assert json.loads(weather.text).keys() == {"temperature", "conditions", "humidity"}
    assert links.text.count("[link to ") == 2
    assert "This is a plaintext resource" in text.text and "This is a base64 blob" in blob.text
    assert "echo" in offered and "simulate-research-query" not in offered
