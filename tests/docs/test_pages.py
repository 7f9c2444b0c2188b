"""The pages' programs run, and their links lead somewhere."""

import re
import runpy
import sys
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from rabbet.values import example, parse_type
from tests.support.pages import PAGES, ROOT, blocks, prose
from tests.support.server import calls

PROGRAMS = [
    pytest.param(page, block, id=f"{page.name}:{block.line}")
    for page in (
        ROOT / "README.md",
        ROOT / "docs/agents.md",
        ROOT / "docs/runs.md",
        ROOT / "docs/middleware.md",
    )
    for block in blocks(page)
    if block.language == "python" and block.text.startswith(("from ", "import "))
    if "from openai" not in block.text  # tests/server/ runs that one, against a server of its own.
]


def obliging(request):
    """Submits a made-up value if one is wanted, and else says a few words."""
    for tool in request.get("tools", ()):
        if tool["function"]["name"] == "submit":
            wanted = parse_type({"json-schema": tool["function"]["parameters"]})
            return calls(("submit", example(wanted)))
    return "Some words."


@pytest.mark.parametrize(("page", "block"), PROGRAMS)
def test_a_whole_program_runs(page, block, serve):
    server = serve(obliging)
    # Whichever model a page names, the scripted server stands in for it.
    source = re.sub(r'"(anthropic|google|openai|local)/[^"]+"', '"openai-chat/test"', block.text)
    exec(compile("\n" * (block.line - 1) + source, page, "exec"), {"__name__": "__main__"})
    assert bool(server.requests) == bool(re.search(r"\.(prompt|stream|run)(_sync)?\(", source))


def test_the_quick_starts_agent_waits_and_its_test_passes(serve, folder, monkeypatch, capsys):
    for block in blocks(ROOT / "docs/quick-start.md"):
        if block.file:
            (folder / block.file).write_text(block.text)
    serve([calls(("refund", {"order": 17}))])
    runpy.run_path("support.py", run_name="__main__")
    assert capsys.readouterr().out.split()[1] == "waiting"
    monkeypatch.setitem(sys.modules, "support", SimpleNamespace(**runpy.run_path("support.py")))
    runpy.run_path("test_support.py")["test_a_refund_that_is_approved"]()


@pytest.mark.parametrize("listing", ["README.md", "docs/index.md"])
def test_every_page_is_listed(listing):
    linked = re.findall(r"\]\((?:docs/)?([\w-]+\.md)", prose(ROOT / listing))
    assert {page.name for page in ROOT.glob("docs/*.md")} - {"index.md", *linked} == set()


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = unquote(link).partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?![a-z]+:)([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose(page)))
    assert [link for link in links if not leads_somewhere(page, link)] == []
