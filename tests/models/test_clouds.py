"""Vertex AI and Bedrock, against what their vendors' SDKs send to a server on loopback.

Every credential is made here, and `conftest.py` keeps both libraries from metadata addresses.
"""

import asyncio
import hashlib
import hmac
import json
import os
import re
import sys
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from rabbet import Agent, AgentError, Settings, WebSearch
from rabbet.events import Tokens
from rabbet.models import (
    AssistantMessage,
    Call,
    ModelUnavailable,
    ToolMessage,
    Usage,
    UserMessage,
    cost_of,
    embed,
    endpoint_model,
    providers,
    redact,
    register_provider,
    resolve_model,
)
from rabbet.models.endpoint import find_endpoint
from tests.support.server import KEY, ModelServer, closed_port, error
from tests.support.wires import counting_tools, reply

SECRET, SESSION = "aws-secret-of-the-test", "aws-session-of-the-test"
PLAIN = Settings(max_tokens=50, cache=False)
HELLO = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]


class Issuer(ThreadingHTTPServer):
    """Gives Google's access tokens for a POST, and an AWS container's credentials for a GET."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Issue)
        self.url = f"http://127.0.0.1:{self.server_port}/token"
        self.issued, self.lifetime, self.refusal = 0, 3600, None
        self.asked, self.may_answer = threading.Event(), threading.Event()
        self.may_answer.set()


class Issue(BaseHTTPRequestHandler):
    def do_POST(self):
        issuer = self.server
        self.rfile.read(int(self.headers.get("content-length", 0)))
        issuer.asked.set()
        issuer.may_answer.wait(30)
        issuer.issued += 1
        token, expiry = f"issued-token-{issuer.issued}", timedelta(seconds=issuer.lifetime)
        google = {"access_token": token, "expires_in": issuer.lifetime}
        aws = {"AccessKeyId": "AKIDTEST", "SecretAccessKey": SECRET, "Token": token}
        aws["Expiration"] = (datetime.now(UTC) + expiry).isoformat()
        self.send_response(400 if issuer.refusal else 200)
        self.end_headers()
        self.wfile.write(json.dumps(issuer.refusal or google | aws).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def own_providers():
    assert os.environ["NO_GCE_CHECK"] == os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
    before = dict(providers.PROVIDERS)
    yield
    providers.PROVIDERS.update(before)


@pytest.fixture
def issuer():
    with Issuer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()


@pytest.fixture(scope="module")
def private_key():
    from cryptography.hazmat.primitives import serialization as form
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption())


@pytest.fixture
def account(issuer, private_key, tmp_path, monkeypatch):
    """A Google service account and an AWS container role, both of which `issuer` serves."""
    file = tmp_path / "account.json"
    fields = {"type": "service_account", "client_email": "test@example.invalid"}
    fields |= {"project_id": "of-the-key", "token_uri": issuer.url}
    file.write_text(json.dumps(fields | {"private_key": private_key.decode()}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "us-east5")
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "payer")
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", issuer.url)
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    return file


@pytest.fixture
def cloud(monkeypatch):
    """A server that stands in for both clouds, and answers in the wire that it is asked in."""

    def answer(body):
        ends = {"sse": "google", "responses": "openai", "completions": "openai-chat"}
        wire = ends.get(re.split(r"\W", server.paths[-1])[-1], "anthropic")
        return server.refusal or reply(wire, "Hi.")

    with ModelServer(answer) as server:
        server.refusal = None
        monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", server.origin)
        monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", f"{server.origin}/anthropic")
        monkeypatch.setenv("AWS_BEDROCK_BASE_URL", f"{server.origin}/openai/v1")
        monkeypatch.setenv("RABBET_RETRIES", "0")
        yield server


async def hello(model, **options):
    result = await Agent("a", model=model, settings=PLAIN).prompt("Hello", **options)
    assert result.output == "Hi."
    return result


def assert_same_requests(server, *headers):
    assert server.paths[0] == server.paths[1]
    assert server.requests[0] == server.requests[1]
    for name in ("content-type", "x-api-key", "x-goog-api-key", *headers):
        assert server.headers[0].get(name) == server.headers[1].get(name), name


def signed_scope(server, index):
    """Check a request's signature as AWS documents it, and return whom and what it is for."""
    headers, path = server.headers[index], server.paths[index]
    form = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    key_id, scope, names, signature = re.fullmatch(form, headers["authorization"]).groups()
    assert {"host", "x-amz-date", "x-amz-security-token"} <= set(names.split(";"))
    lines = [f"{name}:{headers[name]}" for name in names.split(";")]
    body = hashlib.sha256(server.payloads[index]).hexdigest()
    request = hashlib.sha256("\n".join(["POST", path, "", *lines, "", names, body]).encode())
    text = "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, request.hexdigest()])
    key = f"AWS4{SECRET}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    assert key.hex() == signature
    return key_id, *scope.split("/")[1:3]


@pytest.mark.parametrize(
    "name", ["gemini-2.5-flash", "google/gemini-3-pro", "projects/p/locations/us/endpoints/12"]
)
async def test_gemini_on_vertex_is_asked_as_googles_sdk_asks(name, account, cloud):
    from google import genai
    from google.oauth2.credentials import Credentials

    await hello(f"vertex/{name}")
    credentials = Credentials("issued-token-1", quota_project_id="payer")
    place = {"project": "of-the-key", "location": "us-east5"}
    with genai.Client(vertexai=True, credentials=credentials, **place) as sdk:
        config = {"max_output_tokens": 50}
        list(sdk.models.generate_content_stream(model=name, contents="Hello", config=config))

    assert_same_requests(cloud, "authorization", "x-goog-user-project")


async def test_a_search_on_vertex_is_asked_for_as_googles_sdk_asks(account, cloud):
    from google import genai
    from google.oauth2.credentials import Credentials

    name, search = "gemini-3-pro", WebSearch(blocked_domains=["b.example"])
    await Agent("a", model=f"vertex/{name}", tools=[search]).prompt("Hello")
    place = {"project": "of-the-key", "location": "us-east5"}
    with genai.Client(vertexai=True, credentials=Credentials("issued-token-1"), **place) as sdk:
        config = {"tools": [{"google_search": {"exclude_domains": ["b.example"]}}]}
        list(sdk.models.generate_content_stream(model=name, contents="Hello", config=config))

    ours, theirs = cloud.requests
    assert "toolConfig" not in ours
    assert [*map(genai.types.Tool.model_validate, ours["tools"])] == [
        *map(genai.types.Tool.model_validate, theirs["tools"])
    ]


async def test_claude_on_vertex_is_asked_as_anthropics_sdk_asks(account, cloud, monkeypatch):
    from anthropic import AnthropicVertex

    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "example.com:named")
    name = "claude-haiku-4-5@20251001"
    result = await hello(f"vertex/{name}")
    with AnthropicVertex(region="us-east5", access_token="issued-token-1") as sdk:
        sdk.messages.create(model=name, max_tokens=50, messages=HELLO, stream=True).close()

    assert_same_requests(cloud, "authorization", "anthropic-version", "x-goog-user-project")
    assert result.cost > 0


@pytest.mark.parametrize("has_key", [True, False])
@pytest.mark.parametrize("name", ["anthropic.claude-opus-5", "openai.gpt-5.5", "xai.grok-4.6"])
async def test_bedrock_is_asked_as_the_vendors_sdks_ask(name, has_key, cloud, monkeypatch):
    from anthropic import AnthropicBedrockMantle
    from openai import OpenAI
    from openai.providers import bedrock

    keys = {"ACCESS_KEY_ID": "AKIDTEST", "SECRET_ACCESS_KEY": SECRET, "SESSION_TOKEN": SESSION}
    keys |= {"REGION": "eu-west-1", **({"BEARER_TOKEN_BEDROCK": KEY} if has_key else {})}
    for variable, value in keys.items():
        monkeypatch.setenv(f"AWS_{variable}", value)

    await hello(f"bedrock/{name}")
    if "claude" in name:
        with AnthropicBedrockMantle() as sdk:
            sdk.messages.create(model=name, max_tokens=50, messages=HELLO, stream=True).close()
    else:
        with OpenAI(provider=bedrock()) as sdk:
            api = sdk.responses if "gpt" in name else sdk.chat.completions
            api.create(**cloud.requests[0]).close()  # `test_requests.py` checks these bodies.

    secret = "authorization" if has_key else "x-amz-security-token"
    assert_same_requests(cloud, "anthropic-version", secret)
    if not has_key:
        expected = ("AKIDTEST", "eu-west-1", "bedrock-mantle")
        assert signed_scope(cloud, 0) == signed_scope(cloud, 1) == expected


def address_of(model):
    return find_endpoint(*providers.find_provider(model)).address


@pytest.mark.parametrize("region", ["global", "us", "eu", "europe-west4"])
def test_vertex_has_the_address_that_the_sdk_has(region, monkeypatch):
    from anthropic import AnthropicVertex

    monkeypatch.setenv("CLOUD_ML_REGION", region)
    with AnthropicVertex(access_token=KEY) as sdk:
        for name in ("claude-opus-5", "gemini-3-pro"):
            assert f"{address_of(f'vertex/{name}')}/v1/" == sdk.base_url


def test_bedrock_has_an_address_for_each_family_in_the_region_of_the_profile():
    from anthropic import AnthropicBedrockMantle
    from openai import OpenAI
    from openai.providers import bedrock

    Path(os.environ["AWS_CONFIG_FILE"]).write_text("[default]\nregion = ap-south-1\n")

    with AnthropicBedrockMantle(api_key=KEY) as claude, OpenAI(provider=bedrock()) as gpt:
        assert f"{address_of('bedrock/anthropic.claude-opus-5')}/" == claude.base_url
        assert f"{address_of('bedrock/openai.gpt-5.5')}/" == gpt.base_url
    assert address_of("bedrock/openai.gpt-oss-20b").endswith("mantle.ap-south-1.api.aws/v1")


MODELS = ["vertex/gemini-3-pro", "bedrock/anthropic.claude-opus-5"]


def tokens_sent(server):
    return [h.get("x-amz-security-token") or h["authorization"].split()[1] for h in server.headers]


@pytest.mark.parametrize("model", MODELS)
async def test_callers_share_one_renewal_which_blocks_no_loop(model, account, issuer, cloud):
    issuer.may_answer.clear()
    first, *others = [asyncio.create_task(hello(model)) for _ in range(40)]
    await asyncio.to_thread(issuer.asked.wait, 30)
    assert issuer.issued == 0, "this loop runs while the renewal waits"
    first.cancel()
    issuer.may_answer.set()
    await asyncio.gather(*others)
    await hello(model)

    assert set(tokens_sent(cloud)) == {"issued-token-1"} and issuer.issued == 1


@pytest.mark.parametrize("model", MODELS)
async def test_credentials_that_near_their_end_are_renewed(model, account, issuer, cloud):
    issuer.lifetime = 60
    await hello(model)
    issuer.lifetime = 3600
    await hello(model)
    await hello(model)

    old, new, kept = tokens_sent(cloud)
    assert old != new == kept


@pytest.mark.parametrize("model", MODELS)
async def test_credentials_are_neither_shown_nor_stored(model, account, cloud, tmp_path_factory):
    cloud.refusal = error(403, "No access for issued-token-1.")
    run = await Agent("a", model=model).run("Hello")

    assert re.search(r"for \[redacted\]\. Check your \w+ credentials", run.error.message)
    stored = b"".join(f.read_bytes() for f in tmp_path_factory.getbasetemp().glob("user*/runs.db*"))
    assert b"No access for" in stored and b"issued-token" not in stored
    assert "bedrock" not in model or redact(SECRET) == "[redacted]"


async def test_a_failed_renewal_is_named_and_is_not_remembered(account, issuer, cloud):
    issuer.refusal = {"error": "invalid_grant", "error_description": "Account disabled."}
    with pytest.raises(AgentError, match=r"Account disabled.*gcloud auth application-default"):
        await hello(MODELS[0])
    assert not cloud.requests

    issuer.refusal = None
    await hello(MODELS[0])


async def test_a_token_service_that_is_down_or_silent_is_named(account, issuer, cloud, monkeypatch):
    issuer.may_answer.clear()
    with pytest.raises(AgentError, match="the credentials did not come"):
        await hello(endpoint_model(MODELS[1], idle_timeout=0.05))
    assert await asyncio.to_thread(issuer.asked.wait, 30)
    with closed_port() as url:
        account.write_text(account.read_text().replace(issuer.url, url))
        with pytest.raises(AgentError, match=r"cannot be renewed.*check the network"):
            await hello(MODELS[0])


VERTEX, BEDROCK = {"GOOGLE_CLOUD_LOCATION": "global"}, {"AWS_REGION": "us-east-1"}


@pytest.mark.parametrize(
    ("model", "variables", "cure"),
    [
        (MODELS[0], {}, "needs a region: set GOOGLE_CLOUD_LOCATION"),
        (MODELS[0], {"GOOGLE_CLOUD_LOCATION": "US Central"}, "LOCATION is not the id of a region"),
        (MODELS[0], VERTEX | {"GOOGLE_CLOUD_PROJECT": "a/b"}, "is not the id of a project"),
        (MODELS[0], VERTEX, "no Google credentials were found: run `gcloud auth"),
        (MODELS[0], VERTEX | {"GOOGLE_APPLICATION_CREDENTIALS": "gone.json"}, "gone.json was not"),
        (MODELS[1], {}, "needs a region: set AWS_REGION"),
        (MODELS[1], {"AWS_REGION": "localhost/"}, "AWS_REGION is not the id of a region"),
        (MODELS[1], {"AWS_PROFILE": "gone"}, "check AWS_PROFILE"),
        (MODELS[1], BEDROCK, "no AWS credentials were found: set AWS_BEARER_TOKEN_BEDROCK"),
        (MODELS[1], BEDROCK | {"AWS_ACCESS_KEY_ID": "AKID"}, "missing: AWS_SECRET_ACCESS_KEY"),
    ],
)
async def test_what_is_missing_is_named_before_any_request(
    model, variables, cure, cloud, monkeypatch
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(AgentError, match=cure):
        await hello(model)
    assert not cloud.requests


async def test_credentials_without_a_project_ask_for_one(account, cloud):
    account.write_text(account.read_text().replace('"project_id"', '"unused"'))
    with pytest.raises(AgentError, match="needs a project: set GOOGLE_CLOUD_PROJECT"):
        await hello(MODELS[0])
    assert not cloud.requests


async def test_only_default_credentials_need_an_extra(account, cloud, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    monkeypatch.setitem(sys.modules, "google.auth", None)
    for model in MODELS:
        with pytest.raises(ModelUnavailable, match=r'pip install "\.\[(vertex|bedrock)\]"'):
            resolve_model("ollama/first", failover=[model])

    await hello(endpoint_model(MODELS[0], token=lambda: KEY, project="given", region="eu"))
    await hello(endpoint_model(MODELS[1], api_key=KEY))
    assert "/projects/given/locations/eu/" in cloud.paths[0] and tokens_sent(cloud) == [KEY, KEY]


@pytest.mark.parametrize("model", MODELS)
async def test_an_address_given_in_code_gets_no_default_credentials(model, account, issuer, cloud):
    await hello(endpoint_model(model, base_url=cloud.origin, project="given"))
    assert "authorization" not in cloud.headers[0] and not issuer.issued


@pytest.mark.parametrize("name", ["vertex", "bedrock"])
async def test_a_program_may_still_give_these_names_to_its_own_providers(name, cloud):
    register_provider(name, base_url=cloud.url, api_key=KEY)
    await hello(f"{name}/claude-opus-5")
    assert cloud.paths == ["/v1/chat/completions"]


async def test_vertex_gets_no_ids_for_another_models_calls(account, cloud):
    asked = AssistantMessage(calls=(Call("call_1", "now", "{}"),))
    history = [UserMessage("When?"), asked, ToolMessage("call_1", "now", "noon")]
    agent = Agent("a", model="vertex/gemini-2.5-flash", tools=counting_tools()[0])
    await agent.prompt("Thanks.", history=history)

    sent = json.dumps(cloud.requests[0]["contents"])
    assert "functionResponse" in sent and "call_1" not in sent


@pytest.mark.parametrize("model", ["vertex/gemini-embedding-001", "bedrock/amazon.titan-embed"])
async def test_embeddings_are_refused(model):
    with pytest.raises(ModelUnavailable, match="gives no embeddings"):
        await embed(model, ["tea"])


@pytest.mark.parametrize(
    ("provider", "name", "listed"),
    [
        ("vertex", "gemini-2.5-flash", "google"),
        ("vertex", "claude-sonnet-4-5@20250929", "google"),
        ("vertex", "claude-sonnet-5", "google"),
        ("vertex", "claude-opus-5-5", "google"),
        ("bedrock", "anthropic.claude-opus-4-7", "aws"),
        ("bedrock", "anthropic.claude-sonnet-5", "aws"),
        ("bedrock", "anthropic.claude-opus-5-5", "aws"),
        ("bedrock", "global.anthropic.claude-opus-5", "aws"),
        ("bedrock", "us.anthropic.claude-haiku-4-5-20251001-v1:0", "aws"),
        ("bedrock", "openai.gpt-5.5", "aws"),
        ("bedrock", "openai.gpt-6-sol", "aws"),
        ("bedrock", "openai.gpt-oss-120b-1:0", "aws"),
    ],
)
def test_a_model_costs_what_the_list_says(provider, name, listed):
    import genai_prices

    usage = genai_prices.Usage(input_tokens=1000, output_tokens=100)
    expected = genai_prices.calc_price(usage, name, provider_id=listed).total_price
    assert cost_of(Usage(provider, name, Tokens(1000, 100))) == pytest.approx(float(expected))
