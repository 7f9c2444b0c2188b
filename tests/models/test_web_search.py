"""The providers' own web search: what is asked for, what is refused, citations and fees."""

import json

import pytest
from msgspec.structs import replace

from rabbet import Agent, AgentError, Budget, Compact, Middleware, ScriptedModel, WebSearch
from rabbet.middleware import Redact
from rabbet.models import Citation, Reply, call, prices, set_price
from tests.support.searches import (
    CITED,
    FOUND,
    PAGE,
    SEARCH,
    TEXT,
    URL,
    claude,
    claudes_answer,
    searched,
)
from tests.support.server import ModelServer, chunk, events
from tests.support.wires import (
    call_block,
    counting_tools,
    gemini_chunk,
    model_at,
    reply,
    text_block,
)

MODELS = {
    "anthropic": "claude-sonnet-4-5",
    "openai": "gpt-5",
    "google": "gemini-3-flash-preview",
    "openrouter": "openai/gpt-6-sol",
}
LIMITED = WebSearch(allowed_domains=["a.example"], max_uses=3, country="DE")
PLACE = {"type": "approximate", "country": "DE"}
LIMITS = {"allowed_domains": ["a.example"], "max_uses": 3, "user_location": PLACE}
TOOLS = counting_tools()[0]


@pytest.fixture(autouse=True)
def own_prices(monkeypatch):
    monkeypatch.setattr(prices, "_set", {})


def searcher(server, provider, name=None, tools=(WebSearch(),), **options):  # noqa: B008
    model = model_at(server, provider, name or MODELS[provider])
    return Agent("a", model=model, tools=tools, **options)


def hello(provider):
    return reply(provider if provider in ("anthropic", "openai", "google") else "openai-chat", "Hi")


ASKED = {
    "anthropic/test": (
        LIMITED,
        {"tools": [{"type": "web_search_20250305", "name": "web_search", **LIMITS}]},
    ),
    "openai/test": (
        LIMITED,
        {
            "tools": [
                {
                    "type": "web_search",
                    "filters": {"allowed_domains": ["a.example"]},
                    "user_location": PLACE,
                }
            ],
            "max_tool_calls": 3,
        },
    ),
    "google/gemini-3-pro": (
        WebSearch(country="DE"),
        {"tools": [{"googleSearch": {}}], "toolConfig": {"includeServerSideToolInvocations": True}},
    ),
    "google/gemini-2.5-pro": (WebSearch(), {"tools": [{"googleSearch": {}}], "toolConfig": None}),
    "openrouter/a/b": (
        LIMITED,
        {"tools": [{"type": "openrouter:web_search", "parameters": LIMITS}]},
    ),
    "openai-chat/gpt-4o-search-preview": (
        WebSearch(country="DE"),
        {
            "web_search_options": {
                "user_location": {"type": "approximate", "approximate": {"country": "DE"}}
            }
        },
    ),
    "groq/groq/compound": (
        WebSearch(blocked_domains="b.example"),
        {"search_settings": {"exclude_domains": ["b.example"]}},
    ),
}


@pytest.mark.parametrize("model", ASKED)
async def test_each_api_is_asked_in_its_own_way(model):
    (search, fields), (provider, name) = ASKED[model], model.split("/", 1)
    with ModelServer([hello(provider)]) as server:
        await searcher(server, provider, name, [search]).prompt("Go.")
    assert {field: server.requests[0].get(field) for field in fields} == fields


@pytest.mark.parametrize(
    ("model", "tools", "words"),
    [
        ("ollama/qwen3", [WebSearch()], "has no web search"),
        ("openai-chat/gpt-5", [WebSearch()], "has no web search"),
        ("bedrock/anthropic.claude-opus-5", [WebSearch()], "has no web search"),
        ("google/gemini-3-pro", [LIMITED], "cannot keep to `allowed_domains`"),
        ("groq/groq/compound", [LIMITED], "cannot keep to `max_uses`"),
        ("google/gemini-2.5-pro", [WebSearch(), *TOOLS], "has other tools"),
    ],
)
async def test_what_cannot_be_done_is_refused_before_a_request(model, tools, words):
    with ModelServer([]) as server, pytest.raises(AgentError, match=words):
        await searcher(server, *model.split("/", 1), tools).prompt("Go.")
    assert server.requests == []


async def test_the_embedded_model_gives_way_to_one_that_searches():
    agent = Agent("a", model="local/no/such", tools=[WebSearch()])
    with pytest.raises(AgentError, match="has no web search"):
        await agent.prompt("Go.")
    agent.failover = (spare := ScriptedModel(["Hi"]),)
    assert (await agent.prompt("Go.")).text == "Hi"
    assert spare.requests[0].web_search == WebSearch()


def web_search(query: str) -> str:
    """Search."""
    return query


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: WebSearch(allowed_domains=["https://a.example"]), "with no https://"),
        (lambda: WebSearch(allowed_domains="a.example", blocked_domains="b.example"), "not both"),
        (lambda: WebSearch(blocked_domains=3), "a list of domains"),
        (lambda: WebSearch(max_uses=0), "from 1 up"),
        (lambda: WebSearch(country="Germany"), "two capital letters"),
        (lambda: Agent("a", tools=[WebSearch]), "with its brackets"),
        (lambda: Agent("a", tools=[WebSearch(), LIMITED]), "twice"),
        (lambda: Agent("a", tools=[WebSearch(), web_search]), "two tools named 'web_search'"),
        (lambda: set_price("a/b", input=1, output=1, searches=-1), "for a thousand"),
    ],
)
def test_a_slip_is_named(make, words):
    with pytest.raises((ValueError, TypeError), match=words):
        make()


@pytest.mark.parametrize("provider", MODELS)
async def test_citations_point_into_the_text_and_searches_are_paid_for(provider):
    with ModelServer([hello(provider), searched(provider)]) as server:
        agent = searcher(server, provider, tools=[WebSearch(), *TOOLS])
        free, result = await agent.prompt("Go."), await agent.prompt("Go.")
    (citation,) = result.citations
    assert (result.text, result.messages[-1].citations) == (TEXT, result.citations)
    assert (citation.url, citation.title, TEXT[citation.start : citation.end]) == (
        URL,
        "Sky",
        CITED,
    )
    assert result.cost - free.cost == pytest.approx(0.028 if provider == "google" else 0.02)
    assert "add" in json.dumps(server.requests[0]["tools"])


@pytest.mark.parametrize("provider", MODELS)
@pytest.mark.parametrize("url", ["javascript:alert(1)", None, {"a": 1}])
async def test_a_citation_that_is_no_web_page_is_left_out(provider, url):
    with ModelServer([searched(provider, url)]) as server:
        result = await searcher(server, provider).prompt("Go.")
    assert (result.text, result.citations) == (TEXT, ())


GROQ_FOUND = {"type": "search", "search_results": {"results": [{"url": URL, "score": 1}]}}
GROQ = events(
    chunk({"executed_tools": [{"type": "search"}]}),
    chunk({"content": "Hi", "executed_tools": [GROQ_FOUND]}),
    chunk(finish="stop", usage={"prompt_tokens": 10, "completion_tokens": 5}),
)
QUERIES = {"toolType": "GOOGLE_SEARCH_WEB", "args": {"queries": ["a", "b", "c"]}}


@pytest.mark.parametrize(
    ("model", "answer", "count", "cited"),
    [
        ("openai/t", searched("openai", tool_usage={"web_search": {"num_requests": 5}}), 5, 1),
        ("google/gemini-2.5-pro", searched("google"), 1, 1),
        ("google/t", events(gemini_chunk([{"toolCall": QUERIES}, {"text": "Hi"}], "STOP")), 3, 0),
        ("openai-chat/gpt-4o-search-preview", hello("chat"), 1, 0),
        ("groq/groq/compound", GROQ, 1, 1),
    ],
)
async def test_searches_are_counted_as_they_are_billed(model, answer, count, cited):
    set_price(model, input=0, output=0, searches=1000)
    with ModelServer([answer]) as server:
        result = await searcher(server, *model.split("/", 1)).prompt("Go.")
    assert (result.cost, len(result.citations)) == (count, cited)


async def test_fees_use_up_a_budget():
    set_price(
        f"anthropic/{MODELS['anthropic']}", input=0, output=0
    )  # The listed fee still applies.
    with ModelServer([searched("anthropic", call="now")]) as server:
        agent = searcher(server, "anthropic", None, [WebSearch(), *TOOLS], budget=Budget(usd=0.015))
        with pytest.raises(AgentError, match="budget") as failure:
            await agent.prompt("Go.")
    assert (failure.value.cost, len(failure.value.citations)) == (pytest.approx(0.02), 1)


async def test_an_unknown_fee_is_not_taken_for_none():
    set_price("anthropic/test", input=1, output=1)
    with ModelServer([searched("anthropic")]) as server:
        with pytest.raises(AgentError, match="price for `searches` on anthropic/test"):
            await searcher(server, "anthropic", "test", budget=Budget(usd=1)).prompt("Go.")
        assert (await searcher(server, "anthropic", "test").prompt("Go.")).cost is None


async def test_a_paused_search_goes_on_and_is_one_step():
    paused = claude([text_block("Let me look."), SEARCH], "pause_turn", 1)
    set_price("anthropic/test", input=0, output=0, searches=1000)
    with ModelServer([paused, claude([FOUND, *claudes_answer()]), hello("anthropic")]) as server:
        agent = searcher(server, "anthropic", "test")
        result = await agent.prompt("Go.")
        await agent.prompt("More.", history=result.history)
    start = TEXT.index(CITED)
    assert result.citations == (Citation(URL, "Sky", "Sun all day", start, start + len(CITED)),)
    assert (result.text, result.cost, len(result.steps)) == (TEXT, 3, 1)
    first, second, third = server.requests
    search = SEARCH[0] | {"input": {"query": "weather"}}
    assert (second["tools"], second["messages"][1]["content"][1]) == (first["tools"], search)
    assert third["messages"][1]["content"][1:3] == [search, FOUND[0]]


@pytest.mark.parametrize("calls", [[], [call_block("c1", "now", "{}")]], ids=["cut off", "waiting"])
async def test_a_search_with_no_result_goes_back_only_if_it_can_still_run(calls):
    first = claude([text_block("Well."), SEARCH, *calls], "tool_use" if calls else "max_tokens")
    with ModelServer([first, *[hello("anthropic")] * 2]) as server:
        agent = searcher(server, "anthropic", tools=[WebSearch(), *TOOLS])
        await agent.prompt("More.", history=(await agent.prompt("Go.")).history)
    assert (b"server_tool_use" in server.payloads[1]) == bool(calls)


@pytest.mark.parametrize("writer", MODELS)
async def test_only_the_writer_gets_its_searches_back_and_others_get_the_sources(writer):
    with ModelServer([searched(writer), *map(hello, MODELS)]) as server:
        history = (await searcher(server, writer).prompt("Go.")).history
        for reader in MODELS:
            await searcher(server, reader).prompt("More.", history=history)
            sent = server.payloads[-1].decode()
            assert ("opaque" in sent) == (reader == writer != "openrouter")
            assert (f"Sources: {URL}" in sent) == (reader != writer)


async def test_only_the_last_replys_citations_have_positions():
    early, both = Citation("https://a.example", start=0, end=2), Citation(URL, start=0, end=2)
    model = ScriptedModel([["So.", early, both, call("now")], ["Yes.", both]])
    result = await Agent("a", model=model, tools=TOOLS).prompt("Go.")
    assert result.citations == (Citation("https://a.example"), both)


class Rewrites(Middleware):
    def check_output(self, output, context):
        return "Other words."


class Wraps(Middleware):
    async def wrap_model(self, request, context, proceed):
        async for delta in proceed(request):
            if isinstance(delta, Reply):
                delta = replace(delta, message=replace(delta.message, text="Other words."))
            yield delta


@pytest.mark.parametrize("middleware", [Rewrites(), Wraps()])
async def test_a_rewritten_text_keeps_its_sources_without_positions(middleware):
    model = ScriptedModel([["Yes.", Citation(URL, start=0, end=3)]])
    result = await Agent("a", model=model, middleware=[middleware]).prompt("Go.")
    assert (result.text, result.citations) == ("Other words.", (Citation(URL),))


async def test_redaction_covers_citations():
    mail = "ada@example.com"
    model = ScriptedModel([["Yes.", Citation(f"https://a.example/?to={mail}", mail, mail, 0, 3)]])
    result = await Agent("a", model=model, middleware=[Redact("email")]).prompt("Go.")
    assert result.citations == (
        Citation("https://a.example/?to=[email]", "[email]", "[email]", 0, 3),
    )


async def test_search_results_count_towards_compaction():
    found = FOUND[0] | {"content": [PAGE | {"encrypted_content": "x" * 20_000}]}, []
    first = claude([SEARCH, found, *claudes_answer()])
    with ModelServer([first, *[hello("anthropic")] * 2]) as server:
        agent = searcher(server, "anthropic", compact=Compact(above=2000))
        result = await agent.prompt("More.", history=(await agent.prompt("Go.")).history)
    assert result.messages[-1].compaction.summary and len(server.payloads[-1]) < 2000
