"""Files in flows: what agents and tools get, and what the store keeps."""

import os
import sqlite3
from base64 import b64encode
from contextlib import closing
from pathlib import Path

import pytest

from rabbet import erase, load_flow, runtime, workflow
from rabbet.cli.mcp_server import _run, _Served
from rabbet.evals import load_suite
from rabbet.flow.faults import FlowFaults
from rabbet.models import Media, ScriptedModel
from rabbet.runtime import files
from rabbet.store import open_store

PNG = b"\x89PNG a lamp on a desk"
READ = "- { id: read, agent: a, reads: [input] }"
TOOLS = """
@tool
def where(scan: pathlib.Path) -> str:
    return str(scan)

@tool
def upper(scan: pathlib.Path) -> pathlib.Path:
    scan.write_text(scan.read_text().upper())
    return scan

@tool
def named(name: str) -> pathlib.Path:
    return pathlib.Path(name)
"""


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE TABLE%'")
        return str([db.execute(f"SELECT * FROM {name}").fetchall() for (name,) in list(tables)])


async def test_an_agent_gets_images_as_attachments_and_text_as_it_is(project):
    nodes = "- { id: read, agent: a, reads: [input.note, input.more] }"
    project.flow(nodes, input="{ note: file, more: [file] }")
    project.write("note.txt", 'She said "no".\n```\n')
    more = [Media("image/jpeg", PNG, "lamp.jpg"), {"name": "é.csv", "data": "data:,a%2Cb"}]
    model = ScriptedModel(["Seen."])
    await load_flow("main").run({"note": Path("note.txt"), "more": more}, model=model)
    asked = model.requests[0].messages[-1]
    assert asked.media == (Media("image/png", PNG, "lamp.jpg"),)
    assert asked.text.startswith(
        'Do read.\n\n## input.note\n\n[file: note.txt]\n\n````\nShe said "no".\n```\n\n````\n\n'
        '## input.more\n\n```json\n[\n  "[attachment 1: lamp.jpg]",\n  "[file: é.csv]"\n]\n```\n\n'
        "[file: é.csv]\n\n```\na,b\n```\n\n"
    )


async def test_a_file_that_no_model_can_read_fails_before_any_request(project):
    project.flow(READ, input="file")
    sheet = Media("application/zip", b"PK\3\4\0", "a.xlsx")
    run = await load_flow("main").run(sheet, model=ScriptedModel([]))
    assert (run.error.kind, "a.xlsx" in run.error.message) == ("unavailable", True)


@pytest.mark.parametrize("free", ["prune", "erase"])
async def test_a_content_is_stored_once_and_goes_with_its_run(project, free):
    nodes = """
        - { id: one, agent: a, reads: [input], memory: flow }
        - { id: q, ask: Go? }
        - { id: two, agent: a, reads: [input], memory: flow }
    """
    project.flow(nodes, input="[file]")
    store, model = project.path / "files.db", ScriptedModel(["One.", "Two."])
    input = [Media("image/png", PNG, name) for name in ("a.png", "b.png")]
    options = {"model": model, "store": store}
    run = await load_flow("main").run(input, ask="park", tags={"user": "u"}, **options)
    assert (await runtime.answer(run.id, "yes", **options)).ok
    assert [each.data for m in model.requests[1].messages[::2] for each in m.media] == [PNG] * 4
    assert dump(store).count(b64encode(PNG).decode()) == 1
    if free == "prune":
        await open_store(store).prune(keep=0)
    else:
        await erase({"user": "u"}, store=store)
    assert b64encode(PNG).decode() not in dump(store)


async def test_a_rerun_sees_an_edit_and_reuses_the_rest(project):
    project.flow(
        f"- {{ id: m, map-from: input, max: 2, do: [{READ[2:].replace('input', 'item')}] }}",
        input="[file]",
    )
    paths = [project.write(name, name) for name in ("a.txt", "b.txt")]
    model = ScriptedModel(["A", "B", "New"])
    run = await load_flow("main").run(paths, model=model)
    paths[0].unlink()
    paths[1].write_text("edited")
    again = await runtime.rerun(run.id, model=model)
    assert (again.reused, [each["output"] for each in again.output]) == (
        ("m[1]/read",),
        ["A", "New"],
    )
    assert "edited" in model.requests[2].messages[-1].text


async def test_a_tool_gets_a_copy_that_is_gone_afterwards_whatever_its_name(project):
    project.tools(TOOLS)
    project.flow("- { id: w, tool: where, args: { scan: input } }", input="file")
    copy = Path((await load_flow("main").run({"name": "../../x.txt", "data": "aGk="})).output)
    assert (copy.name, ".." in copy.parts, copy.parent.exists()) == ("x.txt", False, False)


async def test_a_tools_path_is_a_file_and_a_rerun_that_reuses_it_has_it(project):
    project.tools(TOOLS)
    nodes = "- { id: up, tool: upper, args: { scan: input } }\n" + READ.replace("input", "up")
    project.flow(nodes, input="file")
    model = ScriptedModel(["One.", "Two."])
    run = await load_flow("main").run(project.write("a.txt", "quiet"), model=model)
    assert (await runtime.rerun(run.id, start="read", model=model)).reused == ("up",)
    assert ["QUIET" in each.messages[-1].text for each in model.requests] == [True, True]
    assert project.read("a.txt") == "quiet"


async def test_a_path_stays_a_string_in_a_flow_without_files(project):
    project.tools(TOOLS)
    project.flow("- { id: n, tool: named, args: { name: input } }")
    assert (await load_flow("main").run("nowhere")).output == "nowhere"


def test_a_string_is_no_file_and_a_file_is_no_string(project):
    project.tools(TOOLS)
    project.flow(READ, name="inner", input="file")
    project.flow("- { id: c, flow: inner, input: input }")
    with pytest.raises(FlowFaults, match="flow-input-mismatch"):
        load_flow("main")
    project.flow("- { id: n, tool: named, args: { name: input } }", input="file")
    with pytest.raises(FlowFaults, match="annotate the parameter with `Path`"):
        load_flow("main")
    assert load_flow("inner").dry_run().ok


async def test_bad_files_are_refused_together(project, monkeypatch):
    project.flow(READ, input="[file]")
    os.mkfifo("pipe")
    bad = ["lost.pdf", ".", "pipe", {"data": "!"}, "data:text/plain", 3, {"$file": "0" * 64}]
    with pytest.raises(FlowFaults, match="input-mismatch") as refusal:
        await load_flow("main").run(bad)
    assert all(f"[{at}]: " in str(refusal.value) for at in range(len(bad)))
    with project.write("big", "").open("wb") as big:
        big.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(FlowFaults, match=r"too-large.*big is over 20 MB"):
        await load_flow("main").run(["big"])
    monkeypatch.setattr(files, "MAX_TOTAL_BYTES", 3)
    with pytest.raises(FlowFaults, match=r"too-large.*together"):
        await load_flow("main").run(["data:,ab", "data:,cd"])


async def test_a_suite_finds_its_files_beside_it(project):
    project.tools(TOOLS + "@tool\ndef text(scan: pathlib.Path) -> str: return scan.read_text()")
    project.flow("- { id: t, tool: text, args: { scan: input } }", input="file")
    project.write(".rabbet/evals/a.txt", "oak")
    cases = "[{ input: a.txt, expect: oak }]"
    suite = project.write(".rabbet/evals/s.yaml", f"name: s\nflow: main\ncases: {cases}\n")
    assert [case.status for case in (await load_suite(suite).run()).cases] == ["passed"]


async def test_a_workflow_gives_a_flow_a_file(project):
    project.flow(READ, input="file")
    flow, model = load_flow("main"), ScriptedModel(["Seen."])

    @workflow
    async def outer(path: str) -> str:
        return (await flow.run(path)).output

    assert (await outer.run(str(project.write("a.txt", "oak")), model=model)).output == "Seen."
    assert "\noak\n" in model.requests[0].messages[-1].text


async def test_mcp_takes_a_content_and_no_path(project):
    project.flow(READ, input="file")
    served, options = _Served(load_flow("main")), {"model": ScriptedModel(["Seen."])}
    refused = await _run(served, {"input": str(project.write("a.txt", "oak"))}, options)
    assert (refused.is_error, "no path" in refused.content[0].text) == (True, True)
    assert (await _run(served, {"input": "data:,oak"}, options)).content[0].text == "Seen."
