"""Roots, agents, skills and Python tools on disk."""

import os
import sys
from pathlib import Path

import pytest
from platformdirs import user_config_path

from rabbet.flow.check import snapshot_agent
from rabbet.flow.faults import FlowFaults
from rabbet.runtime.catalogue import (
    Catalogue,
    changed_files,
    changed_tools,
    check_one,
    check_root,
    find_flow,
    python_tool,
)
from rabbet.tools import Context
from tests.support.flow_files import TOOLS, agent_text, faults_of, flow_text, load, write

USES_A = flow_text("- { id: x, agent: a }", "x")
USES_STOCK = flow_text("- { id: x, tool: stock, args: { item: input } }")


def skill(name, description="How we write"):
    return f"---\nname: {name}\ndescription: {description}\nlicense: MIT\n---\nBody.\n"


def test_the_first_root_with_a_name_wins(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    cwd = tmp_path / "project/src/deep"
    roots = [tmp_path / "own", tmp_path / ".rabbet", cwd / ".pi", user_config_path("rabbet")]
    write(roots[0], {"flows/main.md": flow_text("- { id: x, agent: clerk }", "x")})
    for root in roots:
        write(root, {"agents/clerk.md": agent_text("clerk")})
    for root in [*roots, None]:
        path = Path(find_flow(roots[0] / "flows/main.md", cwd)[1].agents["clerk"].path)
        assert path.parents[1] == root if root else "shipped" in path.parts
        if root:
            path.unlink()


def test_a_broken_file_wins_too(tmp_path):
    write(tmp_path, {".rabbet/flows/triage.md": "no frontmatter"})
    with pytest.raises(FlowFaults, match="not-a-flow"):
        find_flow("triage", tmp_path)


def test_the_root_of_a_flow_outside_a_flows_folder_is_its_own_folder(tmp_path):
    write(tmp_path, {"main.md": USES_A, "agents/a.md": agent_text("a")})
    assert find_flow("main.md", tmp_path)[1].roots[0] == str(tmp_path)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("mian", r"did you mean `main`\? Looked in .*\.rabbet/flows"),
        (".rabbet/flows/mian.md", r"did you mean .*main\.md\?"),
        ("loose", "give its path, flows/loose.md"),
        ("", "no flow is named"),
        ("a\0/b", "no such file"),
        ("x" * 5000, "no flow is named"),
    ],
    ids=["name", "path", "outside the roots", "empty", "null", "long"],
)
def test_an_unknown_flow(tmp_path, given, words):
    write(tmp_path, {".rabbet/flows/main.md": USES_A, "flows/loose.md": USES_A})
    with pytest.raises(FlowFaults, match=f"unknown-flow: .*{words}"):
        find_flow(given, tmp_path)


@pytest.mark.parametrize("make", [Path.mkdir, os.mkfifo, lambda path: path.symlink_to("gone")])
def test_a_path_that_is_no_file(tmp_path, make):
    make(tmp_path / "main.md")
    with pytest.raises(FlowFaults, match="not-a-flow"):
        find_flow("main.md", tmp_path)


def test_every_key_of_an_agent(tmp_path):
    head = (
        "model: openai/gpt-5\ntools: read,bash , stock\nconcurrency: 2\nfailover: [google/g]\n"
        "temperature: 0\nmax-tokens: 90\nmax-steps: 7\napprove: [bash, remote]\n"
        "mcp: { files: { command: serve, args: [.] } }\nlifetime: task\n"
    )
    write(tmp_path, {"agents/a.md": agent_text("a", head), "tools/shop.py": TOOLS})
    catalogue = Catalogue([tmp_path])
    spec, snapshot = catalogue.agent("a")
    assert (spec.instructions, spec.tools) == ("You are a.", ("read", "bash", "stock"))
    assert (spec.model, spec.failover, spec.model_place.line) == ("openai/gpt-5", ("google/g",), 4)
    assert (spec.concurrency, spec.temperature, spec.max_tokens, spec.max_steps) == (2, 0, 90, 7)
    assert spec.approve == ("bash", "remote")
    assert spec.mcp == {"files": {"command": "serve", "args": ["."]}}
    assert snapshot_agent(snapshot, "a") == spec
    assert [(each.code, each.at) for each in catalogue.warnings] == [("unknown-key", "lifetime")]


@pytest.mark.parametrize(("head", "count"), [("", 4), ("tools:\n", 4), ("tools: []\n", 0)])
def test_an_agents_default_tools(tmp_path, head, count):
    write(tmp_path, {"agents/a.md": agent_text("a", head)})
    assert Catalogue([tmp_path]).agent("a")[0].tools == ("read", "grep", "find", "ls")[:count]


def test_a_bad_server_breaks_its_agent(tmp_path):
    agent = agent_text("a", "mcp:\n  files: { comand: serve }\n")
    [fault] = faults_of(tmp_path, USES_A, {"agents/a.md": agent})
    assert (fault.code, fault.causes[0].line) == ("broken-agent", 5)


def test_an_agent_is_found_by_its_file_and_by_its_own_name(tmp_path):
    write(tmp_path, {"agents/01-scout.md": agent_text("scout")})
    for given in ("scout", "01-scout", tmp_path / "agents/01-scout.md"):
        spec, snapshot = Catalogue([tmp_path]).agent(given)
        assert snapshot_agent(snapshot, "scout") == spec


def test_skills_go_by_their_own_names_and_the_agents_come_first(tmp_path):
    files = {
        "agents/a.md": agent_text("a", "skills: [style, sql]\n"),
        "agents/a/skills/one/SKILL.md": skill("style", "The agent's"),
        "skills/style/SKILL.md": skill("style", "The root's"),
        ".pi/skills/two/SKILL.md": skill("sql", "Queries"),
        "skills/torn/SKILL.md": skill("torn", "Use when: never"),
    }
    flow, _ = load(tmp_path, USES_A, files)
    assert [each.description for each in flow.agents["a"].skills] == ["The agent's", "Queries"]
    [fault] = faults_of(tmp_path, USES_A, {"agents/a.md": agent_text("a", "skills: torn\n")})
    assert fault.code == "unknown-skill"
    assert "SKILL.md:3" in fault.message


def test_subagent_takes_the_projects_sound_agents_into_the_snapshot(tmp_path):
    files = {"agents/a.md": agent_text("a", "tools: subagent\n"), "agents/torn.md": "Hello"}
    assert list(load(tmp_path, USES_A)[1].agents) == ["a"]
    flow, snapshot = load(tmp_path, USES_A, files)
    assert list(flow.agents) == ["a"]
    assert snapshot.agents.keys() == {"a", "b", "coder"}


def test_python_is_imported_only_when_needed_and_once_a_version(tmp_path, capsys):
    noisy = f"{TOOLS}\nprint('imported')\n"
    load(tmp_path, USES_A, {"tools/shop.py": noisy})
    assert capsys.readouterr() == ("", "")
    load(tmp_path, USES_STOCK, {"tools/shop.py": noisy})
    assert python_tool([tmp_path], "stock")("nails") == 3
    assert capsys.readouterr() == ("", "imported\n")
    write(tmp_path, {"tools/shop.py": noisy.replace("3", "4")})
    assert python_tool([tmp_path], "stock")("nails") == 4


@pytest.mark.parametrize(
    "line",
    [
        "import helpers; n = helpers.N",
        "from helpers import N as n",
        "from . import helpers; n = helpers.N",
        "from .helpers import N as n",
        "import lib.deep; n = lib.deep.N",
    ],
)
def test_each_root_imports_its_own_siblings(tmp_path, line):
    shop = TOOLS.replace("return 3", f"import json; {line}; return json.loads(str(n))")
    for n in (1, 2):
        files = {"helpers.py": f"N = {n}", "lib/__init__.py": "", "lib/deep.py": f"N = {n}"}
        write(tmp_path / f"{n}/tools", {"shop.py": shop, "json.py": "", **files})
    tools = [python_tool([tmp_path / root], "stock") for root in "12"]
    assert [tool("nails") for tool in tools] == [1, 2]
    assert "helpers" not in sys.modules


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("def oops(:", "SyntaxError"),
        ("import not_installed", "install it"),
        ("raise SystemExit(1)", "SystemExit"),
        ("x = 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_file_that_fails_to_import(tmp_path, line, words):
    [fault] = faults_of(tmp_path, USES_STOCK, {"tools/shop.py": f"# Shop\n{line}\n{TOOLS}"})
    assert (fault.code, fault.line, fault.source_line) == ("unknown-tool", 2, line)
    assert fault.file == str(tmp_path / "tools/shop.py")
    with pytest.raises(LookupError, match=words):
        python_tool([tmp_path], "stock")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"tools/shop.py": TOOLS.replace("@tool", "")}, "put `@tool`"),
        ({"tools/twin.py": TOOLS}, "rename one"),
        ({"tools/shop.py": TOOLS.replace("item: str", "item: 'Nowhere'")}, "Nowhere"),
    ],
)
def test_a_tool_that_cannot_be_used(tmp_path, files, words):
    [fault] = faults_of(tmp_path, USES_STOCK, files)
    assert fault.code == "unknown-tool"
    assert words in fault.message


WRAPPED = """
import functools
from rabbet import tool

def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)
    return wrapper

@doubled
@tool(name="stock", needs_approval=True)
def count(item: str) -> int:
    return 3

nails = functools.partial(count, item="nails")
"""


@pytest.mark.parametrize(
    "text", [WRAPPED, WRAPPED.replace("@doubled", "") + "count = doubled(count)"]
)
async def test_a_decorated_tool_is_found_and_its_decorator_is_part_of_its_digest(tmp_path, text):
    _, snapshot = load(tmp_path, USES_STOCK, {"tools/shop.py": text})
    found = python_tool([tmp_path], "stock")
    assert found.needs_approval and found is python_tool([tmp_path], "stock")
    assert await found.call({"item": "x"}, Context(None, "", "")) == 6
    assert changed_tools(snapshot) == []
    write(tmp_path, {"tools/shop.py": text.replace("2 *", "3 *")})
    assert changed_tools(snapshot) == ["stock"]


def test_a_decorator_that_hides_its_tool_is_named_as_the_cause(tmp_path):
    text = WRAPPED.replace("@functools.wraps(function)", "").replace("count", "stock")
    [fault] = faults_of(tmp_path, USES_STOCK, {"tools/shop.py": text})
    assert "functools.wraps" in fault.message


def test_an_unrelated_broken_file_and_a_return_type_with_no_schema(tmp_path):
    files = {"tools/shop.py": TOOLS.replace("-> int", "-> dict"), "tools/other.py": "1 / 0"}
    assert load(tmp_path, USES_STOCK, files)[1].tools["stock"].returns_json


def test_checking_a_root_gives_each_fault_once_in_its_own_file(tmp_path):
    write(
        tmp_path,
        {
            ".rabbet/flows/main.md": flow_text("- { id: x, flow: sub, input: input }"),
            ".rabbet/flows/sub.md": flow_text("- { id: x, agent: a }", "x", name="sub"),
            ".rabbet/flows/README.md": "Our flows.",
            ".rabbet/agents/a.md": agent_text("a", "max-steps: many\n"),
            ".pi/agents/idle.md": agent_text("idle", "tools: board\nlifetime: task\n"),
            "agents/used.md": agent_text("used", "tools: board\n"),
            "flows/loose.md": flow_text("- { id: x, agent: used }", "x", name="loose"),
        },
    )
    faults, warnings = (
        [(Path(each.file).stem, each.code) for each in found] for found in check_root(tmp_path)
    )
    assert faults == [("a", "key-type"), ("used", "unknown-tool")]
    assert warnings == [("idle", "unknown-tool"), ("idle", "unknown-key")]


def test_checking_one_file(tmp_path):
    load(tmp_path, USES_A, {"agents/b.md": agent_text("b", "tools: board\n")})
    assert check_one("flows/main.md", tmp_path) == ([], [])
    faults, [warning] = check_one(tmp_path / "agents/b.md")
    assert (faults, warning.code) == ([], "unknown-tool")
    assert check_one("flows/gone.md", tmp_path)[0][0].code == "unknown-flow"


def test_changed_files(tmp_path):
    _, snapshot = load(tmp_path, USES_A)
    write(tmp_path, {"flows/main.md": USES_A.replace("\n", "\r\n"), "test.sh": "true\n"})
    snapshot.scripts["test.sh"] = "true\n"
    assert changed_files(snapshot, tmp_path) == []
    write(tmp_path, {"flows/main.md": USES_A + "More.", "test.sh": "false\n"})
    (tmp_path / "agents/a.md").unlink()
    assert [Path(each).stem for each in changed_files(snapshot, tmp_path)] == ["main", "a", "test"]
