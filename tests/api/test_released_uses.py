"""Code as it was written for release 0.1.0. These tests pass on that release too.

The comparison of surfaces sees only names. These show that the names still do their work.
"""

import json
from types import SimpleNamespace

import msgspec
import pytest

from rabbet import Flow, FlowFaults, ScriptedModel, Settings, load_flow
from rabbet.events import FlowEnded, Tokens
from rabbet.flow.read import FlowFile, Report, read_flow
from rabbet.models import AssistantMessage, Call, Request, ToolMessage, ToolSpec, UserMessage
from rabbet.models.wires import Reader, Wire, wire_for
from rabbet.store import open_store

FLOW = """\
---
name: greet
description: Greets.
input: string
nodes:
  - { id: hello, agent: greeter, reads: [input] }
---

## hello

Say hello.
"""
SOURCE = SimpleNamespace(path="flows/greet.md", text=FLOW)
ENDPOINT = SimpleNamespace(
    provider=SimpleNamespace(name="mine", wire="chat", quirks=(), extra={}), address="nowhere"
)
REQUEST = Request(
    instructions="",
    messages=[
        UserMessage("Add."),
        AssistantMessage("", (Call("call.1", "add", "{}"),)),
        ToolMessage("call.1", "add", "3"),
    ],
    tools=[ToolSpec("add", "Adds.", {"type": "object"})],
    must_call=True,
    settings=Settings(top_p=0.5),
)


class MyReader(Reader):
    def event(self, data):
        return self.whole(json.loads(data))

    def whole(self, document):
        self.count(usage=document["usage"])
        self.ending = "stop"
        return self.say(text=document["text"])

    def tokens(self):
        return Tokens(self.counts["in"], self.counts["out"])

    def parts(self):
        return [], None


class MyWire(Wire):
    path = "/talk"
    unsent = ("top_p",)
    lessons = {"no_forced_call": "do not make me"}

    def __init__(self, endpoint, model):
        super().__init__(endpoint, model)
        self.takes_id = lambda id: True

    def fields(self, request):
        forced = self.forces(request)
        return {"said": self.history(request), "tools": self.tools(request), "forced": forced}

    def prompt(self, prompt):
        return [{"user": prompt.text, "results": [result.text for _, result in prompt.results]}]

    def answer(self, answer):
        return [{"calls": [call.id for call in answer.calls]}]

    def tool(self, spec):
        return {"named": spec.name}

    def reader(self, request):
        return MyReader(self)


def sent(wire):
    return json.loads(msgspec.json.encode(wire.body(REQUEST)))


def test_a_subclass_of_wire_writes_a_request(caplog):
    wire = MyWire(ENDPOINT, "m")
    assert sent(wire) == {
        "said": [
            {"user": "Add.", "results": []},
            {"calls": ["call.1"]},
            {"user": "", "results": ["3"]},
        ],
        "tools": [{"named": "add"}],
        "forced": True,
    }
    assert "top_p" in caplog.text
    assert wire.learn(SimpleNamespace(status=400, said="Please do not make me."))
    assert sent(wire)["forced"] is False


def test_a_subclass_of_reader_reads_a_reply():
    reader = MyWire(ENDPOINT, "m").reader(REQUEST)
    assert reader.event(b'{"text": "Three.", "usage": {"in": 5, "out": 2}}') == "Three."
    reply = reader.reply()
    assert (reply.message.text, reply.usage.tokens) == ("Three.", Tokens(5, 2))


def test_a_subclass_of_a_shipped_wire_overrides_and_calls_it():
    class Loud(type(wire_for(ENDPOINT, "m"))):
        def prompt(self, prompt):
            return [item | {"loud": True} for item in super().prompt(prompt=prompt)]

        def answer(self, answer):
            return [item | {"loud": False} for item in super().answer(answer=answer)]

    wire = Loud(ENDPOINT, "loud")
    assert [item["loud"] for item in sent(wire)["messages"]] == [True, False, True]
    assert wire.takes_id("call_1") and not wire.takes_id("call.1")


def test_a_flow_file_is_read_and_made_by_its_fields():
    file = read_flow(SOURCE)
    assert file.drafts == [file.by_id["hello"]]
    copy = FlowFile(
        file.report,
        file.keys,
        file.budget,
        file.root,
        drafts=file.drafts,
        by_id=file.by_id,
        doubts=file.doubts,
    )
    assert copy == file


def test_a_report_takes_a_spot():
    report = Report(SOURCE)
    spot = report.line(2)
    assert report.place(spot=spot, at="name").line == 2
    report.add(code="mine", spot=spot, at="name", message="a fault")
    report.warn(code="mine", spot=spot, at="name", message="a warning")
    assert isinstance(report.refusal(code="mine", spot=spot, message="the end"), FlowFaults)
    assert [fault.message for fault in report.faults] == ["a fault", "the end"]
    assert [fault.message for fault in report.warnings] == ["a warning"]
    assert report.worth_searching(names=["hello"]) == ["hello"]


def test_write_gguf_takes_a_recipe(tmp_path):
    gguf = pytest.importorskip("gguf")
    from rabbet.models.embedded.convert import write_gguf

    recipe = SimpleNamespace(header=gguf.GGUFWriter(None, "llama"), tensors=[])
    write_gguf(recipe=recipe, folder=tmp_path, target=tmp_path / "m.gguf", notify=print)
    assert (tmp_path / "m.gguf").read_bytes().startswith(b"GGUF")


@pytest.fixture
def flow(tmp_path, monkeypatch) -> Flow:
    root = tmp_path / ".rabbet"
    agent = "---\nname: greeter\ndescription: Greets.\n---\nGreet.\n"
    for path, text in ((root / "flows/greet.md", FLOW), (root / "agents/greeter.md", agent)):
        path.parent.mkdir(parents=True)
        path.write_text(text)
    monkeypatch.chdir(tmp_path)
    return load_flow("greet")


async def test_start_takes_its_own_options_and_no_earlier_run(flow, tmp_path):
    events, store = [], tmp_path / "mine.db"
    launched, hooks = await flow.prepare("Ada", model=ScriptedModel(["Hello."]))
    options = {"run_id": "mine", "store": store, "observer": events.append}
    run = await flow.start(launched, hooks, options, earlier=None)
    assert (run.id, run.output) == ("mine", "Hello.")
    assert (await open_store(store).summary("mine")).status == "done"
    assert isinstance(events[-1], FlowEnded)


async def test_start_reuses_an_earlier_run(flow, tmp_path):
    from rabbet.runtime.reuse.earlier import Earlier

    options = {"model": ScriptedModel(["Hello.", "Paid twice."]), "store": tmp_path / "mine.db"}
    first = await flow.run("Ada", **options)
    facts = [entry.fact for entry in await open_store(options["store"]).read(first.id)]
    launched, hooks = await flow.prepare("Ada", **options)
    run = await flow.start(launched, hooks, options, Earlier(first.id, facts, None))
    assert run.output == "Hello."
