import json
import os
from pathlib import Path

import pytest

from rabbet import Agent
from rabbet.events import Tokens
from rabbet.models import ScriptedModel, Usage, cost_of, resolve_model, set_price, unpriced
from tests.support.server import ModelServer, text
from tests.support.wires import model_at

MOSTLY_CACHED = {
    "prompt_tokens": 100,
    "completion_tokens": 0,
    "prompt_tokens_details": {"cached_tokens": 90},
}


def cost(model, tokens=Tokens(1000, 1000)):  # noqa: B008
    return cost_of(Usage(*model.split("/", 1), tokens))


async def cost_of_run(name, usage):
    with ModelServer([text("Hi.", usage=usage)]) as server:
        return (await Agent("a", model=model_at(server, name=name)).prompt("Hi.")).cost


async def test_cached_tokens_cost_the_cache_price():
    assert await cost_of_run("gpt-4o", MOSTLY_CACHED) == pytest.approx((10 * 2.5 + 90 * 1.25) / 1e6)
    set_price("openai-chat/mine", input=2, output=8, cached=0.5)
    assert await cost_of_run("mine", MOSTLY_CACHED) == pytest.approx((10 * 2 + 90 * 0.5) / 1e6)


async def test_the_servers_bill_wins_and_no_counts_mean_no_cost():
    assert await cost_of_run("gpt-4o", {**MOSTLY_CACHED, "cost": 0.25}) == 0.25
    assert await cost_of_run("gpt-4o", None) is None


@pytest.mark.parametrize(
    "model",
    [
        "openai/gpt-5",
        "anthropic/claude-sonnet-5",
        "anthropic/claude-sonnet-4-5-20250929",
        "google/gemini-2.5-pro-preview-05-06",
        "azure/gpt-5",
        "deepseek/deepseek-chat",
        "mistral/mistral-large-latest",
        "openrouter/anthropic/claude-sonnet-4.5",
        "xai/grok-4",
    ],
)
def test_listed_models_have_a_price(model):
    assert cost(model) > 0


@pytest.mark.parametrize(
    "model",
    [
        "openai/unheard-of",
        "anthropic/claude-sonnet-4-5-turbo",
        "google/gemini-2.5-pro-max",
        "ollama/gpt-4o",
        "my-openai/gpt-4o",
        "openai/whisper-1",
    ],
)
def test_a_namesake_or_an_unlisted_model_has_none(model):
    assert cost(model) is None


def test_the_embedded_model_is_free():
    assert cost("local/a/b") == 0


def test_counts_that_do_not_add_up_are_still_priced():
    assert cost("openai/gpt-4o", Tokens(10, 0, cached=50)) == pytest.approx(10 * 1.25 / 1e6)


def test_unpriced_looks_along_the_failover_list():
    set_price("scripted/priced", input=1, output=1)
    model = resolve_model(ScriptedModel([], "scripted/priced"), ["ollama/x", "vllm/y"])
    assert unpriced(model) == ["ollama/x", "vllm/y"]
    with pytest.raises(ValueError, match="cannot be -1"):
        set_price("a/b", input=-1, output=1)


@pytest.mark.parametrize("is_named", [True, False])
def test_prices_come_from_a_file(is_named, tmp_path, monkeypatch):
    path = Path(os.environ["XDG_CONFIG_HOME"], "rabbet", "prices.json")
    if is_named:
        path = tmp_path / "my prices.json"
        monkeypatch.setenv("RABBET_PRICES", str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    prices = {"ollama/x": {"input": 1, "output": 3}}
    path.write_text(json.dumps(prices, indent=1), encoding="utf-8-sig", newline="\r\n")
    assert cost("ollama/x") == pytest.approx(0.004)


def test_a_broken_price_file_is_reported_and_leaves_costs_unknown(tmp_path, monkeypatch, caplog):
    path = tmp_path / "prices.json"
    path.write_text('{"openai/gpt-5": {"input": 1, "ouput": 2}}')
    monkeypatch.setenv("RABBET_PRICES", str(path))
    assert cost("openai/gpt-5") is None
    assert str(path) in caplog.text and "ouput" in caplog.text
