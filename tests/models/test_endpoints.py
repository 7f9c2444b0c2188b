"""Naming models, reaching them, and keeping their keys."""

import os
import shutil
import ssl
import subprocess
import sys
import traceback

import pytest

from rabbet import Agent, AgentError
from rabbet.models import (
    ModelError,
    ModelUnavailable,
    default_model_name,
    embed,
    endpoint_model,
    provider_key_variables,
    providers,
    redact,
    register_provider,
    resolve_model,
)
from rabbet.models.endpoint import find_endpoint
from rabbet.models.remote import RemoteModel
from tests.support.needs import missing
from tests.support.server import KEY, ModelServer, closed_port, error, raw
from tests.support.wires import model_at


@pytest.fixture(autouse=True)
def restore_providers():
    before = dict(providers.PROVIDERS)
    yield
    providers.PROVIDERS.clear()
    providers.PROVIDERS.update(before)


@pytest.mark.parametrize(
    ("model", "variables", "cure"),
    [
        ("antropic/x", {}, "did you mean 'anthropic'"),
        ("gpt-5", {}, "write provider/name"),
        ("openai/", {}, "write provider/name"),
        ("openai/x", {}, "set OPENAI_API_KEY"),
        ("google/x", {"GOOGLE_API_KEY": " "}, "set GOOGLE_API_KEY"),
        ("azure/x", {}, "set AZURE_OPENAI_BASE_URL"),
        (
            "azure/x",
            {"AZURE_OPENAI_BASE_URL": "https://a.openai.azure.com"},
            "AZURE_OPENAI_API_KEY",
        ),
        ("vllm/x", {"VLLM_BASE_URL": "somewhere:8000"}, "VLLM_BASE_URL is not a URL"),
        ("groq/x", {"GROQ_API_KEY": "one\nX-Two: 2"}, "GROQ_API_KEY holds a line break"),
        ("vllm/x", {"RABBET_RETRIES": "many"}, "RABBET_RETRIES must be a number"),
    ],
)
def test_an_unusable_model_is_refused_before_any_request(model, variables, cure, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for arguments in ((model,), ("ollama/fine", [model])):
        with pytest.raises(ModelUnavailable, match=cure):
            resolve_model(*arguments)


def test_a_key_in_the_environment_does_not_choose_the_model(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert default_model_name().startswith("local/")
    monkeypatch.setenv("RABBET_MODEL", "openai/a/b")
    assert resolve_model(None).name == "openai/a/b"


async def test_another_address_needs_no_key(monkeypatch):
    with ModelServer(["Hi."]) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        await Agent("a", model="openai-chat/m").prompt("Hi.")
    assert "authorization" not in server.headers[0]


async def test_a_vendors_key_is_not_sent_to_an_endpoint_named_in_code(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ModelServer(["Hi."]) as server:
        await Agent("a", model=endpoint_model("openai-chat/m", base_url=server.url)).prompt("Hi.")
    assert "authorization" not in server.headers[0]


async def test_a_registered_provider_has_its_own_key_and_headers(monkeypatch):
    with ModelServer(["Hi."]) as server:
        url = f"{server.url}?api-version=1"
        register_provider("acme", base_url=url, key_variable="ACME_PASS", headers={"X-Team": "a"})
        with pytest.raises(ModelUnavailable, match="set ACME_PASS"):
            resolve_model("acme/m")
        monkeypatch.setenv("ACME_PASS", "acme-0123456789")
        await Agent("a", model="acme/m").prompt("Hi.")
    assert server.paths == ["/v1/chat/completions?api-version=1"]
    assert server.headers[0]["authorization"] == "Bearer acme-0123456789"
    assert server.headers[0]["x-team"] == "a" and "ACME_PASS" in provider_key_variables()


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="no option 'retry'"):
        register_provider("openai", retry=1)
    with pytest.raises(ValueError, match="needs a base_url"):
        register_provider("acme")


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_token_callback_is_asked_for_each_request(is_async):
    tokens = iter(["token-number-1", "token-number-2"])

    async def fetch():
        return next(tokens)

    with ModelServer([error(500), "Hi."]) as server:
        model = model_at(server, token=fetch if is_async else tokens.__next__)
        await Agent("a", model=model).prompt("Hi.")
    assert [h["authorization"][-1] for h in server.headers] == ["1", "2"]
    assert redact("token-number-1 token-number-2") == "[redacted] [redacted]"


@pytest.mark.parametrize("given_as", ["api_key", "token", "header", "login", "query"])
async def test_a_key_that_the_server_echoes_is_not_shown(given_as, caplog):
    secret = f"very-secret-{given_as}"
    with ModelServer(lambda body: error(500, f"{'x' * 560} {secret} {secret}")) as server:
        options = {
            "api_key": {"api_key": secret},
            "token": {"token": lambda: secret},
            "header": {"headers": {"X-Auth": f"Bearer {secret}"}},
            "login": {"base_url": server.url.replace("//", f"//me:{secret}@")},
            "query": {"base_url": f"{server.url}?key={secret}"},
        }[given_as]
        model = endpoint_model("vllm/m", **{"base_url": server.url, **options})
        chunks = []
        with pytest.raises(AgentError) as raised:
            async for chunk in Agent("a", model=model).stream("Hi."):
                chunks.append(chunk)
    shown = f"{traceback.format_exception(raised.value)} {chunks} {model!r} {caplog.text}"
    cause = raised.value
    while cause := cause.__context__:  # Error trackers read what a traceback leaves out.
        shown += f"{cause} {vars(cause)}"
    assert "[redacted]" in shown and "very-" not in shown


def test_redacting_spares_placeholders(monkeypatch):
    monkeypatch.setenv("XAI_API_KEY", "xai-0123456789\n")
    monkeypatch.setenv("VLLM_API_KEY", "none")
    assert redact("none but xai-0123456789!") == "none but [redacted]!"


async def test_a_redirect_is_not_followed():
    with ModelServer(["Hi."]) as elsewhere:
        moved = raw("", 307, headers={"location": f"{elsewhere.url}/chat/completions"})
        with ModelServer([moved]) as server, pytest.raises(AgentError, match="redirects to"):
            await Agent("a", model=model_at(server)).prompt("Hi.")
    assert elsewhere.requests == []


async def test_the_proxy_variables_are_honoured(monkeypatch):
    with (
        ModelServer(["By proxy."]) as proxy,
        ModelServer(["Direct."]) as near,
        closed_port() as far,
    ):
        monkeypatch.setenv("http_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", near.origin.removeprefix("http://"))
        agents = [Agent("a", model=endpoint_model("vllm/m", base_url=u)) for u in (far, near.url)]
        assert [(await agent.prompt("Hi.")).text for agent in agents] == ["By proxy.", "Direct."]
    assert proxy.paths == [f"{far}/chat/completions"]


async def test_the_embedded_models_requests_never_go_to_a_proxy(monkeypatch):
    with ModelServer(["By proxy."]) as proxy, ModelServer(["Direct."]) as server:
        monkeypatch.setenv("http_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", "")
        model = RemoteModel(find_endpoint(providers.Provider("local", "chat", server.url)), "m")
        assert (await Agent("a", model=model).prompt("Hi.")).text == "Direct."


def test_a_private_authority_is_trusted_only_when_named(tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        missing("openssl is not installed")
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext"
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*making.split(), "subjectAltName=IP:127.0.0.1", *files], check=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    with ModelServer(["Hi."], tls=tls) as server:
        agent = Agent("a", model=model_at(server))
        with pytest.raises(AgentError, match="set SSL_CERT_FILE"):
            agent.prompt_sync("Hi.")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert agent.prompt_sync("Hi.").text == "Hi."


PROGRAM = """
import asyncio, sys, rabbet.models
assert not {"aiohttp", "genai_prices", "rabbet.models.wires"} & sys.modules.keys()
agent = rabbet.Agent("a")
agent.prompt_sync("Hi.")
for closes in (True, False, True):
    loop = asyncio.new_event_loop()
    loop.run_until_complete(agent.prompt("Hi."))
    if closes:
        loop.close()
assert not {"genai_prices", "rabbet.models.wires.anthropic"} & sys.modules.keys()
"""


def test_imports_are_lazy_and_sessions_close_however_a_loop_ends():
    with ModelServer(lambda body: "Hi.") as server:
        command, env = [sys.executable, "-c", PROGRAM], {**os.environ, **server.env}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr, len(server.requests)) == (0, "", 4)


async def test_embeddings_come_in_order_and_in_batches(monkeypatch):
    def answer(body):
        data = [{"index": i, "embedding": [int(text), 0.5]} for i, text in enumerate(body["input"])]
        return raw({"data": data[::-1], "usage": {"prompt_tokens": len(data)}})

    with ModelServer([error(500), answer, answer]) as server:
        server.use(monkeypatch)
        vectors, usage = await embed("openai/small", [str(n) for n in range(150)])
    assert vectors == [[n, 0.5] for n in range(150)] and server.paths[0] == "/v1/embeddings"
    assert (usage.provider, usage.tokens.prompt, usage.counted) == ("openai", 150, True)


async def test_geminis_embeddings_have_no_known_cost(monkeypatch):
    with ModelServer(lambda body: raw({"embeddings": [{"values": [1.0]}]})) as server:
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.origin)
        vectors, usage = await embed("google/e", ["a"])
        with pytest.raises(ModelError, match="1 embeddings for 2 texts"):
            await embed("google/e", ["a", "b"])
    assert vectors == [[1.0]] and not usage.counted
    assert server.paths[0] == "/v1beta/models/e:batchEmbedContents"
    with pytest.raises(ModelUnavailable, match="gives no embeddings"):
        await embed("anthropic/e", ["a"])
