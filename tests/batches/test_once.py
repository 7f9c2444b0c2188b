"""A row has one live run, and its side effects are not repeated unasked."""

import pytest

import rabbet
from rabbet import Agent, Refused
from rabbet.store import open_store
from tests.batches.test_again import PAY, column, shout, table

TOOLS = f'''{PAY}
@tool(idempotent=True)
def look(name: str) -> str:
    """Look."""
    return name + pathlib.Path("suffix").read_text()

@tool
def book(scan: pathlib.Path) -> str:
    """Book."""
    return pay(scan.read_text())
'''
LOOK = "- { id: look, tool: look, args: { name: input } }\n"
ASK = "- { id: sure, ask: 'Sure?', confirm: true }\n"
WAIT = "- { id: pause, wait: 3d }\n"
PAYING = "- { id: pay, tool: pay, args: { to: look } }\n"


@pytest.fixture(autouse=True)
def tools(project):
    project.tools(TOOLS)
    project.write("suffix", "")


def statuses(rows):
    return [rabbet.blocking.block_on(open_store().summary(row["run"])).status for row in rows]


@pytest.mark.parametrize("pause", [ASK, WAIT])
def test_the_parked_run_of_a_changed_or_deleted_row_is_stopped(go, project, pause):
    project.flow(LOOK + pause + PAYING)
    _, old = go("main", table("10", "20", "30"))
    assert go("main", limit=1)[0].notes == ()
    assert statuses(old) == ["waiting"] * 3
    batch, _ = go("main", table("11", "30"))
    assert (statuses(old), batch.waiting) == (["stopped", "stopped", "waiting"], 2)
    assert batch.notes[0].startswith("Stopped 2 runs")
    assert old[0]["run"] in batch.notes[0]
    with pytest.raises(Refused):
        rabbet.answer_sync(old[0]["run"], True)
    assert project.read("paid") == ""
    _, back = go("main", table("10", "20", "30"))
    assert (column(back, "run"), statuses(old)) == (column(old, "run"), ["waiting"] * 3)


def test_new_rows_are_held_back_once_if_the_old_run_had_a_side_effect(go, project):
    project.flow(LOOK + PAYING + ASK)
    _, old = go("main", table("10"))
    batch, [row] = go("main", table("11"))
    assert (statuses(old), row["status"], project.read("paid")) == (["stopped"], "pending", "10\n")
    assert f"{old[0]['run']} at pay" in batch.notes[1]
    assert (go("main")[0].waiting, project.read("paid")) == (1, "10\n11\n")


def test_a_file_that_is_renamed_moved_or_copied_is_the_same_row(go, project):
    project.flow("- { id: book, tool: book, args: { scan: input.scan } }", input="{ scan: file }")
    first = project.write("in/a.txt", "A")
    project.write("in/b.txt", "B")
    project.write("in/c.txt", "B")
    batch, before = go("main", table="in")
    assert (batch.done, column(before, "output"), len(batch.notes)) == (3, [*"ABB"], 1)
    assert "c.txt" in batch.notes[0]
    first.unlink()
    project.write("in/done/z.txt", "A")
    batch, after = go("main", table="in")
    assert (batch.ran, after[2]["run"]) == (0, before[0]["run"])
    assert batch.notes[0].endswith("not done again: done/z.txt.")
    assert sorted(project.read("paid").split()) == [*"AB"]
    go("main", "scan\nin/b.txt\n")
    assert go("main", "scan\nin/c.txt\n")[0].ran == 0


def test_a_rerun_takes_the_place_of_a_rows_run(go, project):
    project.flow(LOOK + ASK + PAYING)
    _, old = go("main", table("a", "b"))
    project.write("suffix", "!")
    first = rabbet.rerun_sync(old[0]["run"], start="look")
    again = rabbet.rerun_sync(first.id)
    other = rabbet.rerun_sync(old[1]["run"])
    assert statuses([*old, {"run": first.id}]) == ["stopped"] * 3
    rabbet.answer_sync(again.id, True)
    batch, [row] = go("main", table("a"))
    assert (row["run"], row["output"], project.read("paid")) == (again.id, "a!", "a!\n")
    assert other.id in batch.notes[0]


def test_chosen_rows_are_redone(go, project):
    project.flow(LOOK + ASK + PAYING)
    _, old = go("main", table("a", "b"))
    rabbet.answer_sync(old[0]["run"][:8], True)
    project.write("suffix", "!")
    _, new = go("main", redo="waiting")
    assert (statuses(old), statuses(new)) == (["done", "stopped"], ["done", "waiting"])
    rabbet.answer_sync(new[1]["run"], True)
    assert "side effect" in go("main", redo="done")[0].notes[0]
    assert "no visit" in go("main", redo="done", start="lok")[0].notes[0]
    assert project.read("paid") == "a\nb!\n"
    for _ in range(2):
        _, rows = go("main", redo=[old[0]["run"]], start="look")
    assert (column(rows, "output"), project.read("paid")) == (["a!", "b!"], "a\nb!\na!\n")


def test_two_programs_over_one_table_have_a_budget_each(go, serve):
    serve(shout)
    for name in ("one", "two"):
        batch, _ = go(Agent(name), table("a", "b"), max_tokens=30, concurrency=1)
        assert (batch.ok, batch.spend.tokens.total) == (True, 30)
    with pytest.raises(Refused, match="another name"):
        go(Agent("one"), name=batch.name)
