"""`rabbet doctor` on a real llama.cpp server. It is slow: run `make doctor-on-llama`."""

import pytest

from tests.support import llama


def examined(project, monkeypatch, address, provider, status):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{address}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", address)
    monkeypatch.setenv("OPENAI_API_KEY", llama.KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", llama.KEY)
    report = project.json("doctor", f"{provider}/smol", "--max-tokens", 48, status=status)
    return {each["check"]: each for each in report["checks"]}


@pytest.mark.parametrize("provider", ["openai-chat", "openai", "anthropic"])
def test_it_passes_over_each_wire(provider, project, monkeypatch):
    with llama.llama_server() as address:
        checks = examined(project, monkeypatch, address, provider, status=0)

    assert [checks[name]["result"] for name in ("text", "usage", "streaming")] == ["ok"] * 3
    assert {each["source"] for each in checks.values()} <= {None, "model"}
    assert "did not call" not in checks["tools"]["detail"] + checks["second turn"]["detail"]
    assert checks["image"]["cause"] == "no-images"


def test_the_models_own_template_is_seen_to_drop_tools(project, monkeypatch):
    monkeypatch.setattr(llama, "TEMPLATE", "")
    with llama.llama_server() as address:
        checks = examined(project, monkeypatch, address, "openai-chat", status=1)

    assert checks["tools"]["cause"] == "tools-dropped"
