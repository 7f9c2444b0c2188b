"""Spans, as the OpenTelemetry SDK exports them."""

import asyncio
import gc
import json
import time
import weakref

import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from rabbet import Agent, AgentError, load_flow, observers
from rabbet.events.otel import instrument
from rabbet.models.model import ModelError
from tests.support.playback import Playback, cancel_in_a_tool


class Traced(SpanProcessor):
    def __init__(self, **options):
        self.started = []
        self.exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(self)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.stop = instrument(self.provider, **options)

    def on_start(self, span, parent_context=None):
        self.started.append(weakref.ref(span))

    @property
    def spans(self):
        spans = self.exporter.get_finished_spans()
        assert len(spans) == len(self.started), "a span was left open"
        return spans

    def __getitem__(self, name):
        return next(span for span in self.spans if span.name == name)

    def parents(self):
        names = {span.context.span_id: span.name for span in self.spans}
        return {(span.name, span.parent and names[span.parent.span_id]) for span in self.spans}


def echo(word: str) -> str:
    return word


def clerk(last="done", model="openai-chat/gpt-5", tools=(echo,)):
    playback = Playback([("echo", {"word": "PRIVATE"})], last, name=model)
    return Agent("clerk", "PRIVATE", model=playback, tools=tools)


async def test_a_run_is_a_tree_under_the_callers_span():
    traced = Traced()
    boss = Agent("boss", model=Playback([("clerk", {"task": "go"})], "done"), tools=[clerk()])
    with traced.provider.get_tracer("app").start_as_current_span("request"):
        await boss.prompt("go", conversation="c-17")

    assert traced.parents() == {
        ("request", None),
        ("invoke_agent boss", "request"),
        ("chat model", "invoke_agent boss"),
        ("execute_tool clerk", "invoke_agent boss"),
        ("invoke_agent clerk", "invoke_agent boss"),
        ("chat gpt-5", "invoke_agent clerk"),
        ("execute_tool echo", "invoke_agent clerk"),
    }
    assert len(traced.spans) == 9
    assert traced["invoke_agent boss"].attributes["gen_ai.conversation.id"] == "c-17"
    assert traced["chat gpt-5"].kind is SpanKind.CLIENT
    attributes = dict(traced["chat gpt-5"].attributes)
    assert attributes.pop("rabbet.cost.usd") > 0
    assert attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-5",
        "gen_ai.response.model": "gpt-5",
        "gen_ai.response.finish_reasons": ("tool_calls",),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 4,
        "gen_ai.usage.cache_write.input_tokens": 3,
        "gen_ai.usage.cache_creation.input_tokens": 3,
        "gen_ai.usage.reasoning.output_tokens": 2,
    }
    assert "rabbet.cost.usd" not in traced["chat model"].attributes


@pytest.mark.parametrize(
    ("model", "span", "provider"),
    [
        ("google/gemini", "generate_content gemini", "gcp.gemini"),
        ("azure/mine", "chat mine", "azure.ai.openai"),
        ("openrouter/meta/llama", "chat meta/llama", "openrouter"),
    ],
)
async def test_providers_have_their_conventional_names(model, span, provider):
    traced = Traced()
    await clerk(model=model).prompt("go")
    assert traced[span].attributes["gen_ai.provider.name"] == provider


async def test_spans_have_the_times_at_which_things_happened():
    traced, inside = Traced(), []

    async def echo(word: str) -> str:
        await asyncio.sleep(0.002)
        inside.append(time.time_ns())
        await asyncio.sleep(0.002)
        return word

    await clerk(tools=[echo]).prompt("go")
    ask, call, answer, run = traced.spans
    times = [run.start_time, ask.start_time, ask.end_time, call.start_time, *inside, call.end_time]
    times += [answer.start_time, answer.end_time, run.end_time]
    assert times == sorted(times)


async def test_runs_at_once_keep_their_own_traces():
    traced = Traced()
    await asyncio.gather(*(clerk().prompt("go") for _ in range(5)))
    traces = [span.context.trace_id for span in traced.spans]
    assert [traces.count(each) for each in set(traces)] == [4] * 5


async def test_content_and_error_messages_are_sent_only_when_asked_for():
    def echo(word: str) -> str:
        raise ValueError(word)

    quiet, full = Traced(), Traced(content=True)
    with pytest.raises(AgentError):
        await clerk(ModelError("PRIVATE"), tools=[echo]).prompt("PRIVATE")
    await clerk("PRIVATE").prompt("PRIVATE")

    assert not any("PRIVATE" in span.to_json() for span in quiet.spans)
    assert all("PRIVATE" in span.to_json() for span in full.spans)
    for name, error in [("invoke_agent clerk", "provider"), ("execute_tool echo", "tool_error")]:
        assert quiet[name].status.status_code is StatusCode.ERROR
        assert quiet[name].attributes["error.type"] == error
        assert "PRIVATE" in full[name].status.description
    assert json.loads(full.spans[-1].attributes["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "PRIVATE"}]}
    ]


async def test_a_call_that_never_ran_has_no_length():
    traced = Traced()
    await clerk(tools=[]).prompt("go")
    call = traced["execute_tool echo"]
    assert call.start_time == call.end_time == traced["chat gpt-5"].end_time
    assert call.attributes["error.type"] == "not_run"


async def test_cancellation_ends_every_span_and_keeps_none():
    traced = Traced()

    def boss(hang):
        helper = Agent("helper", model=Playback([("hang", {})]), tools=[hang])
        return Agent("boss", model=Playback([("helper", {"task": "go"})]), tools=[helper])

    await cancel_in_a_tool(boss)
    assert len(traced.spans) == 6
    for name in ("invoke_agent boss", "invoke_agent helper"):
        assert traced[name].attributes["error.type"] == "cancelled"
    gc.collect()
    assert [span() for span in traced.started] == [None] * 6


async def test_stopping_in_mid_run_ends_its_span_and_traces_no_more():
    traced = Traced()
    observers.subscribe(lambda event: traced.stop())
    await clerk().prompt("go")
    [span] = traced.spans
    assert span.attributes["rabbet.unfinished"]


async def test_visits_nest_by_path_and_end_with_their_flow(project):
    file = project.flow("""
        - id: deliver
          loop: "true"
          max: 1
          do: [{ id: work, map: [x], do: [{ id: code, agent: a, reads: [input] }] }]
    """)
    traced = Traced()
    await load_flow(file).run("PRIVATE", model=Playback(ModelError("PRIVATE")))
    traced.stop()

    assert traced.parents() == {
        ("invoke_workflow main", None),
        ("visit deliver", "invoke_workflow main"),
        ("visit work", "visit deliver"),
        ("visit code", "visit work"),
        ("invoke_agent a", "visit code"),
    }
    assert traced["visit code"].attributes["error.type"] == "provider"
    assert not any("PRIVATE" in span.to_json() for span in traced.spans)
