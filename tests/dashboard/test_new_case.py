"""Turning a run into a case of an eval suite."""

import socket
from pathlib import Path

import pytest
import pytest_asyncio
from playwright.async_api import expect

from rabbet import ScriptedModel, load_flow
from rabbet.cli.detached import DetachedControl
from rabbet.dashboard import serving
from rabbet.evals import load_suite
from rabbet.runtime.loading import load_program
from rabbet.store import open_store
from tests.dashboard.test_playground import post
from tests.support.dashboard import IN_BROWSER, Dashboard

pytestmark = IN_BROWSER

EVALS = Path(".rabbet/evals")
SORT = """---
name: sort
description: Sort a ticket
input: string
nodes:
  - { id: result, value: { size: size(input), text: input } }
---
"""
HEAD = "# Ours.\nname: ours  # Keep.\nflow: sort\n"


@pytest_asyncio.fixture(loop_scope="session")
async def ui(run):
    EVALS.mkdir()
    Path(".rabbet/flows/sort.md").write_text(SORT)
    store = open_store()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with serving(store, DetachedControl(store), listener, project=Path.cwd()) as url:
            yield Dashboard(url)


async def add(ui, run, **form):
    form = {"suite": ".rabbet/evals/ours.yaml", "format": "json"} | form
    return await post(ui.opening(f"/runs/{run.id}/case"), form)


def files():
    return {path: path.is_file() and path.read_bytes() for path in EVALS.rglob("*")}


async def test_a_run_becomes_a_new_suite_with_an_edited_expectation(page, ui, run):
    done = await run("sort", "Help: now")
    await page.goto(ui.opening(f"/runs/{done.id}"))
    await page.get_by_role("link", name="Add to a suite").click()
    await expect(page.get_by_label("Expected")).to_have_value(
        '{\n  "size": 9,\n  "text": "Help: now"\n}'
    )
    await page.get_by_label("Expected").fill('{"sise": 9}')
    await page.get_by_label("Name of the case").fill("urgent")
    await page.locator("#add-case").click()
    await expect(page.locator(".problem")).to_contain_text("sise")
    assert files() == {}
    await page.get_by_label("Expected").fill('{"size": 9}')
    await page.locator("#add-case").dblclick()
    await expect(page.locator("#added")).to_contain_text("rabbet eval .rabbet/evals/sort.yaml")
    assert (EVALS / "sort.yaml").read_text() == (
        "name: sort\nflow: sort\ncases:\n"
        "  - name: urgent\n    input: 'Help: now'\n    expect:\n      size: 9\n"
    )
    assert (await load_suite("sort").run()).pass_rate == 1


@pytest.mark.parametrize(
    ("name", "before", "added", "after"),
    [
        (
            "ours.yaml",
            f"{HEAD}cases:\n    # One.\n    - input: a\n\n    - input: |\n        b\n        # c\n",
            "\n    - input: =1;2\n      expect:\n        size: 4\n",
            "\n# Limits.\nrepeat: 1\n",
        ),
        (
            "ours.yaml",
            f"\ufeff{HEAD}cases:\n- {{ input: a }}  # Short.".replace("\n", "\r\n"),
            "\r\n- input: =1;2\r\n  expect:\r\n    size: 4\r\n",
            "",
        ),
        (
            "ours.yaml",
            f"{HEAD}cases: [{{ input: é }}",
            ', {"input": "=1;2", "expect": {"size": 4}}',
            ", ]  # All.\n",
        ),
        (
            "ours.csv",
            "\ufeffOur cases\r\nNote;Expect.Size;Input\r\nx;1;a",
            '\r\n;4;" =1;2"\r\n',
            "",
        ),
        ("ours.jsonl", '{"input":"a"}\n', '{"input": "=1;2", "expect": {"size": 4}}\n', ""),
    ],
    ids=["spaced", "windows", "one-line", "csv", "jsonl"],
)
async def test_a_case_is_added_once_and_nothing_else_changes(ui, run, name, before, added, after):
    (EVALS / "ours.yaml").write_text(f"{HEAD}cases: {name}\n")
    (EVALS / name).write_bytes((before + after).encode())
    done = await run("sort", "=1;2")
    for _ in "12":
        status, text = await add(ui, done, expect='{"size": 4}')
        assert status == 303, text
    assert (EVALS / name).read_bytes().decode() == before + added + after
    assert (await load_suite("ours").run()).pass_rate == 1


async def test_any_text_is_kept_to_the_letter(ui, run):
    (EVALS / "ours.yaml").write_text(f"{HEAD}cases:\n  - input: a\nrepeat: 1\n")
    texts = [
        "007",
        "no",
        "2031-01-31",
        "a\n\n# b\n---\n- c\n",
        " a\nb\n\n",
        "\x1b\x85\u2028\t😀",
        "~",
    ]
    for text in texts:
        status, page = await add(ui, await run("sort", text))
        assert status == 303, page
    assert [case.input for case in load_suite("ours").cases] == ["a", *texts]


async def test_what_cannot_be_added_changes_no_file(ui, run, tmp_path):
    outside = tmp_path / "outside.csv"
    outside.write_text("input\na\n")
    (EVALS / "far.yaml").write_text(f"{HEAD}cases: ../../../outside.csv\n")
    (EVALS / "ours.yaml").write_text(f"{HEAD}cases: ours.csv\n")
    (EVALS / "ours.csv").write_text("input,expect.size\na,1\n")
    done, before = await run("sort", "b"), files()
    for form, words in [
        ({"suite": ".rabbet/evals/far.yaml"}, "outside the project"),
        ({"suite": "../outside.csv"}, "no suite of sort"),
        ({"suite": "", "new": "../../../x"}, "letters, digits"),
        ({"suite": "", "new": "ours"}, "ours.yaml already"),
        ({"expect": '{"text": "b"}'}, "no column for `expect.text`"),
        ({"expect": '{"size": "big"}'}, "would not load"),
        ({"expect": "{oops"}, "{oops</textarea>"),
    ]:
        status, text = await add(ui, done, **form)
        assert status == 422 and words in text, form
    assert files() == before
    assert outside.read_text() == "input\na\n"


async def test_a_new_suite_finds_a_python_agent_and_keeps_a_flows_file(ui):
    Path("sorters.py").write_text("from rabbet import Agent\nsorter = Agent('sorter')\n")
    model = ScriptedModel(lambda _: "42")
    answered = await load_program("sorters.py:sorter").run("Sum", model=model)
    await add(ui, answered, suite="", new="sums", expect="42", format="text")
    assert "agent: ../../sorters.py:sorter" in (EVALS / "sums.yaml").read_text()
    assert (await load_suite("sums").run(model)).pass_rate == 1

    flow = SORT.replace("input: string", "input: file").replace(
        "size(input), text: input", "input.size"
    )
    Path(".rabbet/flows/sort.md").write_text(flow)
    read = await load_flow("sort").run({"name": "a b.txt", "data": "YWJj"})
    await add(ui, read, suite="", new="scans", expect='{"size": 3}')
    assert [each.read_bytes() for each in EVALS.glob("scans-files/*/a b.txt")] == [b"abc"]
    assert (await load_suite("scans").run()).pass_rate == 1
