"""Runs that the code of format 1 left unfinished. `formats/make_1_cut.py` says how each was cut."""

import asyncio
import json
import sqlite3
from contextlib import closing

import psycopg
import pytest

from rabbet import Runtime, answer, load_flow, resume
from rabbet.store import migrations, open_store
from tests.store.formats.make_1_cut import reply, views, write_project
from tests.store.formats.scrub import FOLDER, PROJECT, copy_fixture

RELEASE = json.loads((FOLDER / "1-cut.json").read_text())
EFFECTS = RELEASE.pop("effects")


@pytest.fixture(params=["sqlite", "postgres"])
def old_store(request, project, monkeypatch):
    """The place of a store that is still in format 1."""
    write_project(project)
    monkeypatch.setenv("EFFECTS", str(project.write("effects", "")))
    place = copy_fixture("1-cut.db", project.path)
    if request.param == "postgres":
        file, place = place, request.getfixturevalue("url")
        place += f"?application_name={project.path.parent.name}"
        copy_to_postgres(file, place)
    monkeypatch.setenv("RABBET_STORE", place)
    yield place
    open_store(place).close()


def copy_to_postgres(file, url):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(migrations, "STEPS", migrations.STEPS[:1])
        open_store(f"{url}-1").close()
    with closing(sqlite3.connect(file)) as source, psycopg.connect(url) as target:
        assert target.execute("SELECT version FROM rabbet.version").fetchall() == [(1,)]
        for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            for row in source.execute(f"SELECT * FROM {table}"):
                marks = ", ".join(["%s"] * len(row))
                target.execute(f"INSERT INTO rabbet.{table} VALUES ({marks})", row)


def without_additions(new, old):
    """`new`, less those fields of its records that `old` did not have."""
    if isinstance(new, dict) and isinstance(old, dict) and old:
        return {key: without_additions(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [without_additions(*pair) for pair in zip(new, old, strict=True)]
    return new


async def test_it_shows_what_the_release_showed(old_store, project):
    shown = json.dumps(await views(open_store(old_store))).replace(str(project.path), PROJECT)
    shown, released = json.loads(shown), RELEASE | {"overview": dict(RELEASE["overview"])}
    for table in ("agents", "models"):  # The release left killed runs out of these.
        rows = shown["overview"][table]
        assert set(rows) >= set(released["overview"].pop(table))
        assert (
            sum(row["prompt"] for row in rows.values()) == released["overview"]["total"]["prompt"]
        )
    assert without_additions(shown, released) == released


@pytest.mark.parametrize(
    ("run", "waits_for", "effects", "requests"),
    [
        ("killed-in-node", "doubt", ["finish"], 0),
        ("killed-in-tool", "doubt", ["finish"], 1),
        ("killed-in-reply", None, ["finish"], 1),
        ("agent-approval", "approval", ["pay", "finish"], 1),
        ("delegate-approval", "approval", ["pay", "finish"], 2),
        ("node-approval", "approval", ["pay", "finish"], 0),
        ("doubt", "doubt", ["finish"], 0),
        ("timed-out", "doubt", ["finish"], 0),
        ("answered", None, ["pay", "finish"], 1),
    ],
)
async def test_each_run_ends_with_nothing_done_twice(
    old_store, project, serve, run, waits_for, effects, requests
):
    server = serve(reply)
    ended = await resume(run)
    assert [wait.kind for wait in ended.waiting] == ([waits_for] if waits_for else [])
    if waits_for == "doubt":
        ended = await answer(run, "done", result="It went through.")
    elif waits_for:
        ended = await answer(run, "yes")

    assert (ended.status, ended.output) == ("done", f"{run} finish")
    # The shipped agents were installed elsewhere. No tool may count as changed.
    assert [note for note in ended.notes if "/installed/" not in note] == []
    made = project.read("effects").splitlines()
    assert made == [f"{run} {effect}" for effect in effects]
    assert not set(made) & set(EFFECTS)
    assert len(server.requests) == requests


async def test_a_runtime_takes_up_the_answered_and_the_killed(old_store, project, serve):
    serve(reply)
    store, due = open_store(old_store), ["answered", "killed-in-reply"]
    async with Runtime(map(load_flow, [*due, "agent-approval"])), asyncio.timeout(60):
        while {(await store.summary(run)).status for run in due} != {"done"}:
            await asyncio.sleep(0.02)
    made = sorted(project.read("effects").splitlines())
    assert made == ["answered finish", "answered pay", "killed-in-reply finish"]
    assert (await store.summary("agent-approval")).status == "waiting"


def test_no_fixture_names_a_folder_of_the_machine_that_made_it():
    for file in [*FOLDER.glob("*.db"), *FOLDER.glob("*.json")]:
        roots = ("/tmp", "/home", "/root", "/work", "/Users", "/var", "/private")
        assert not [root for root in roots if f"{root}/".encode() in file.read_bytes()], file
