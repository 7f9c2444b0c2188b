"""`rabbet doctor`, against a sound server, a weak model, and servers broken in one way each."""

import json
import re
import shutil
import ssl
import subprocess
import sys
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from rabbet.cli.app import app
from rabbet.models import prices, set_price
from rabbet.store import open_store
from tests.support.needs import missing
from tests.support.server import (
    HANG_UP,
    KEY,
    ModelServer,
    calls,
    chunk,
    closed_port,
    dropped,
    error,
    events,
    raw,
    silent,
    text,
)

MODEL = "openai-chat/test"
TOOL_CHECKS = {"tools", "parallel calls", "typed answer"}


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setenv("RABBET_RETRIES", "0")


def doctor(*arguments):
    return CliRunner().invoke(app, ["doctor", *arguments], catch_exceptions=False)


def examined(*arguments):
    """The exit status, and for each check that was neither ok nor skipped, its result and cause."""
    ran = doctor(*arguments, "--json")
    report = json.loads(ran.stdout)
    assert report["ok"] == (ran.exit_code == 0)
    found = [each for each in report["checks"] if each["result"] not in ("ok", "skipped")]
    return ran.exit_code, {each["check"]: f"{each['result']} {each['cause']}" for each in found}


def usage_of(body, reasoning=0):
    prompt = len(json.dumps([body["messages"], body.get("tools")])) // 4
    details = {"completion_tokens_details": {"reasoning_tokens": reasoning}}
    return {"prompt_tokens": prompt, "completion_tokens": 5 + reasoning, **details}


def able(body, has_usage=True):
    """A model that does all that it is asked."""
    last = body["messages"][-1]
    said = str(last["content"])
    usage = usage_of(body, 20 if "reasoning_effort" in body else 0) if has_usage else None
    made = {
        "tea and coffee": [("stock", {"item": "tea"}), ("stock", {"item": "coffee"})],
        "Tea is|of tea": [("stock", {"item": "tea"})],
        "Ada is": [("submit", {"name": "Ada", "age": 36})],
        "A year": [("submit", {"name": "Ada", "age": 37})],
    }
    for words, each in made.items():
        if re.search(words, said) and "tools" in body:
            return calls(*each, usage=usage)
    if last["role"] == "tool":
        return text(f"There are {said}.", usage=usage)
    return text("It is green." if "data:image/png" in said else "Hello, Ada: 1, 2, 3", usage=usage)


def able_but(field, reply):
    """An able model, except that a request with `field` anywhere in it gets `reply`."""
    return lambda body: reply if field in json.dumps(body) else able(body)


def test_an_able_model_passes_within_what_was_announced(serve, monkeypatch):
    monkeypatch.setattr(prices, "_set", {})
    set_price(MODEL, input=1, output=10)
    server = serve(able)
    ran = doctor(MODEL, "--json")
    report = json.loads(ran.stdout)

    assert ran.exit_code == 0 and [each["result"] for each in report["checks"]] == ["ok"] * 9
    assert (report["wire"], report["address"]) == ("chat", server.url)
    most_out = sum(body["max_completion_tokens"] for body in server.requests)
    forecast = ran.stderr.splitlines()[0]
    assert f"up to {len(server.requests)} requests" in forecast
    assert f"at most {most_out:,} out. That would cost $0.1624" in forecast
    assert 0 < report["cost"] < 0.1624


def test_a_weak_model_is_no_fault_of_the_server(serve):
    server = serve(lambda body: text("I like trains.", usage=usage_of(body)))
    weak = dict.fromkeys([*TOOL_CHECKS, "second turn", "image"], "weak poor-answer")

    assert examined(MODEL) == (0, weak | {"reasoning": "lacks no-reasoning"})
    assert any(body["messages"][-1]["role"] == "tool" for body in server.requests)


PAGE = "<!DOCTYPE html><html><body>Sign in to see our models</body></html>"
BROKEN = [
    ("bad-key", error(401, "Incorrect API key provided.")),
    ("bad-key", error(400, "API key not valid. Please pass a valid API key.")),
    ("bad-key", raw({"message": "The security token included in the request is invalid."}, 403)),
    ("no-access", error(403, "Your project does not have access to this model.")),
    ("wrong-path", raw({"detail": "Not Found"}, 404)),
    ("wrong-path", raw("404 page not found", 404, "text/plain")),
    ("wrong-path", raw(PAGE, 404, "text/html")),
    ("wrong-path", error(404, "Invalid URL (POST /v1/models/chat/completions)")),
    ("wrong-path", raw("", 405)),
    ("wrong-path", raw({"error": "Unexpected endpoint or method. (POST /chat/completions)"})),
    ("tls", raw("Client sent an HTTP request to an HTTPS server.", 400, "text/plain")),
    ("bad-key", raw({"Message": "Authentication failed: make sure your API Key is valid."}, 403)),
    ("unknown-model", error(400, "No models loaded. Please load a model.")),
    ("unknown-model", error(404, "The model `test` does not exist.", code="model_not_found")),
    ("unknown-model", error(404, "model: test", type="not_found_error")),
    ("unknown-model", error(404, "models/test is not found for API version v1beta")),
    ("unknown-model", error(404, "The API deployment for this resource does not exist.")),
    ("unknown-model", error(400, "test is not a valid model ID")),
    ("unknown-model", error(400, "Model Not Exist")),
    ("web-page", raw(PAGE, content_type="text/html")),
    ("web-page", raw(PAGE, 403, "text/html")),
    ("wrong-api", raw({"status": "up"})),
    ("redirect", raw("", 308, headers={"location": "/elsewhere"})),
    ("no-quota", error(429, "You exceeded your current quota.", code="insufficient_quota")),
    ("no-quota", error(402, "Insufficient Balance")),
    ("rate-limit", error(429, "Slow down.", headers={"retry-after": "600"})),
    ("server-error", raw(PAGE, 502, "text/html")),
    ("server-error", events({"error": {"message": "CUDA out of memory"}})),
    ("small-context", error(400, "This model's maximum context length is 512 tokens.")),
    ("no-streaming", error(400, "Streaming is not supported.")),
    ("garbled", events(chunk({"content": "Hel"}), '{"choices": [{"delta": ')),
    ("cut-off", events(chunk({"content": "Hel"}))),
    ("cut-off", dropped("Hel")),
    ("cut-off", HANG_UP),
    ("empty-reply", text("")),
    ("refused", error(400, "No.")),
]


@pytest.mark.parametrize(("cause", "reply"), BROKEN)
def test_a_broken_server_is_named_and_asked_no_more(cause, reply, serve):
    server = serve(lambda body: reply)
    assert examined(MODEL) == (1, {"text": f"failed {cause}"})
    assert all(body["messages"][0]["content"] == "Say hello." for body in server.requests)


@pytest.mark.parametrize("said", ["", "Hel"])
def test_silence_ends_at_the_timeout(said, serve):
    serve(lambda body: silent(said))
    assert examined(MODEL, "--timeout", "0.2") == (1, {"text": "failed silence"})


@pytest.mark.parametrize("fault", ["closed", "plain", "untrusted"])
def test_a_server_that_cannot_be_reached_is_named(fault, tmp_path, monkeypatch):
    tls = None
    if fault == "untrusted":
        if not shutil.which("openssl"):
            missing("this needs the openssl command")
        new = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout key -out cert"
        subprocess.run(new.split(), cwd=tmp_path, check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with ExitStack() as stack:
        url = stack.enter_context(ModelServer(able, tls=tls)).url.replace("http:", "https:")
        url = stack.enter_context(closed_port()) if fault == "closed" else url
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        cause = "no-connection" if fault == "closed" else "tls"
        assert examined(MODEL) == (1, {"text": f"failed {cause}"})


WHOLE = {"choices": [{"message": {"content": "1, 2, 3, 4, 5, 6"}, "finish_reason": "stop"}]}
TOOLS = '"tools"'


@pytest.mark.parametrize(
    ("field", "reply", "check", "found"),
    [
        ("Count from", raw(WHOLE), "streaming", "lacks no-streaming"),
        (TOOLS, error(400, "test does not support tools"), "tools", "failed no-tools"),
        (
            TOOLS,
            error(404, "No endpoints found that support tool use."),
            "tools",
            "failed no-tools",
        ),
        (TOOLS, error(500, "tools param requires --jinja flag"), "tools", "failed tools-off"),
        ("of tea", text('<tool_call>{"name": "stock"}'), "tools", "failed calls-unparsed"),
        ("of tea", error(500, "The tool parser crashed."), "tools", "failed server-error"),
        ("of tea", text("Hm", finish="length", usage=None), "tools", "weak out-of-tokens"),
        ("and coffee", calls(("stock", {"item": "tea"})), "parallel calls", "weak poor-answer"),
        ("A year", calls(("submit", '{"name": ')), "second turn", "weak poor-answer"),
        ("A year", error(400, "Roles must alternate!!"), "second turn", "failed refused"),
        ("Tea is", error(400, "test does not support thinking"), "reasoning", "lacks no-reasoning"),
        ("image_url", error(400, "test is not a multimodal model"), "image", "lacks no-images"),
        ("image_url", error(500, "Segmentation fault"), "image", "failed server-error"),
    ],
)
def test_one_missing_or_broken_feature_is_told_from_the_rest(field, reply, check, found, serve):
    serve(able_but(field, reply))
    assert examined(MODEL) == (int(found.startswith("failed")), {check: found})


def test_a_server_that_drops_the_tools_is_not_taken_for_a_weak_model(serve):
    serve(lambda body: able({name: value for name, value in body.items() if name != "tools"}))
    assert examined(MODEL) == (1, {"tools": "failed tools-dropped"})


def test_a_server_that_counts_no_tokens_has_no_cost(serve):
    serve(lambda body: able(body, has_usage=False))
    assert examined(MODEL)[1]["usage"] == "lacks no-usage"
    assert json.loads(doctor(MODEL, "--json").stdout)["cost"] is None


def test_nothing_more_is_sent_once_the_quota_runs_out(serve):
    server = serve([able, error(402, "Insufficient Balance")])
    assert examined(MODEL) == (1, {"streaming": "failed no-quota"})
    assert len(server.requests) == 2


def test_retries_and_changed_requests_are_noted(serve, monkeypatch):
    monkeypatch.setenv("RABBET_RETRIES", "1")
    refusal = error(400, "Unsupported parameter: 'reasoning_effort'")
    serve([error(503, "Overloaded."), *[able_but("reasoning_effort", refusal)] * 20])
    ran = doctor(MODEL)

    assert ran.exit_code == 0
    assert re.search(r"Note: .*takes no `reasoning`", ran.stdout)
    assert re.search(r"Note: A request was tried again after: .*Overloaded", ran.stdout)


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_the_report_holds_no_key_and_no_control_character(form, serve, monkeypatch):
    nasty = f"\x1b[2J\x9b\u202e\r\nimage ok {'x' * 25} {KEY}"
    server = serve([text(nasty), *[error(400, nasty)] * 20])
    url = server.url.replace("//", "//user:password-of-the-test@")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{url}?key=query-of-the-test")
    ran = doctor(MODEL, *form)

    assert "[redacted]" in ran.stdout and "aiohttp" in ran.stdout
    assert KEY[:7] not in ran.output and "of-the-test" not in ran.output
    assert ran.output.replace("\n", "").isprintable() and "\nimage ok" not in ran.output


@pytest.mark.parametrize("model", ["openai/gpt-5", "gpt-5", "", "vertex/gemini-3-pro", "a\x1b/b"])
def test_a_model_that_cannot_be_used_is_bad_usage(model):
    assert examined(model) == (2, {"settings": "failed settings"})


@pytest.mark.parametrize("model", ["vertex/gemini-3-pro", "bedrock/openai.gpt-5.5"])
def test_a_cloud_without_credentials_is_named(model, serve, monkeypatch):
    server = serve([])
    variables = {"GOOGLE_VERTEX_BASE_URL": server.origin, "AWS_BEDROCK_BASE_URL": server.url}
    variables |= {"GOOGLE_APPLICATION_CREDENTIALS": "gone.json", "AWS_ACCESS_KEY_ID": "AKID"}
    variables |= {"GOOGLE_CLOUD_LOCATION": "global", "AWS_REGION": "us-east-1"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert examined(model) == (1, {"text": "failed credentials"}) and not server.requests


WITHOUT_NETWORK = """
import sys

def refuse(event, arguments):
    if event == "subprocess.Popen" and "--unshare-all" in arguments[1]:
        return  # The trial of the sandbox, which has no network.
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "subprocess.Popen"):
        print("TRIED", event)
        raise RuntimeError(event)

sys.addaudithook(refuse)
from rabbet.cli import main
try:
    main()
finally:
    print("LOADED", "google.auth" in sys.modules)
"""


def test_without_a_model_nothing_is_sent_or_made(serve, tmp_path, monkeypatch):
    server = serve([])
    variables = {"GOOGLE_CLOUD_LOCATION": "global", "AWS_REGION": "us-east-1"}
    variables |= {"AWS_BEDROCK_BASE_URL": server.url, "RABBET_MODEL": "bedrock/openai.gpt-5.5"}
    variables |= {"AWS_CONTAINER_CREDENTIALS_FULL_URI": server.url}
    for name, value in (variables | {"RABBET_STORE": str(tmp_path / "new" / "runs.db")}).items():
        monkeypatch.setenv(name, value)
    command = [sys.executable, "-c", WITHOUT_NETWORK, "doctor"]
    ran = subprocess.run(command, capture_output=True, text=True)

    assert ran.returncode == 0, ran.stderr
    assert "TRIED" not in ran.stdout and "LOADED False" in ran.stdout and not server.requests
    assert ran.stdout.count("default credentials were not looked for") == 2
    assert "OPENAI_API_KEY" in ran.stdout and KEY not in ran.stdout
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("variable", "value", "check"),
    [
        ("GROQ_API_KEY", "two\nlines", "groq"),
        ("VLLM_BASE_URL", "localhost:8000", "vllm"),
        ("AZURE_OPENAI_API_KEY", KEY, "azure"),
        ("RABBET_MODEL", "anthropic/claude-sonnet-5", "default model"),
        ("RABBET_STORE", "notes.txt", "store"),
        ("RABBET_STORE", "notes.txt/runs.db", "store"),
        ("RABBET_STORE", "mysql://user:password@localhost/runs", "store"),
    ],
)
def test_without_a_model_a_bad_setting_is_named(variable, value, check, project, monkeypatch):
    project.write("notes.txt", "This is no database, though it is long enough to be one. " * 9)
    open_store()
    assert examined()[0] == 0

    monkeypatch.setenv(variable, value)
    status, found = examined()
    assert status == 1 and [name for name in found if "failed" in found[name]] == [check]
