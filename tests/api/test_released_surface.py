"""Whatever a release offered is still offered. Never edit the files in `releases/`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.api import surface

RELEASES = sorted(Path(__file__).with_name("releases").glob("*.json"))

ENGINE_PORT = {"rabbet.temporal.Temporal.accept", "rabbet.temporal.Temporal.hold"}
"""Internal, as docs/api.md says: each needs an argument that no public name makes."""

SPLIT = {
    "POST /runs/{run}/{action:resume|stop}": ["POST /runs/{run}/resume", "POST /runs/{run}/stop"]
}
"""Routes that a release wrote as one pattern."""


def split(takes):
    """The names that go by position, those that go by keyword, and those that are required."""
    end = next((i for i, word in enumerate(takes) if word.startswith("*")), len(takes))
    start = takes.index("/") if "/" in takes else 0

    def names(words):
        return [word.rstrip("=") for word in words if word[0] not in "*/"]

    required = names(word for word in takes if not word.endswith("="))
    return names(takes[:end]), names(takes[start:]), required


def broken_calls(old, new):
    old_places, old_keywords, old_required = split(old)
    places, keywords, required = split(new)
    for place, name in enumerate(old_places):
        now = places[place] if place < len(places) else None
        if now is None or (now != name and name in old_keywords):
            yield f"{name} is no longer argument {place + 1}"
    yield from (f"takes no keyword {name}" for name in old_keywords if name not in keywords)
    always_given = {*old_required, *places[: len(set(old_required) & set(old_places))]}
    yield from (f"now requires {name}" for name in required if name not in always_given)
    for stars in (1, 2):
        had, has = (any(w.count("*") == stars and w != "*" for w in ws) for ws in (old, new))
        if had and not has:
            yield f"takes no {'*' * stars}arguments"


def breaks(old, new):
    if new is None:
        yield "is gone"
        return
    if old["is"] not in (new["is"], "value"):
        yield f"was a {old['is']} and is a {new['is']}"
    for part in ("has", "bases"):
        yield from (f"lost {each}" for each in old.get(part, ()) if each not in new.get(part, ()))
    yield from broken_calls(old.get("takes", []), new.get("takes", []))
    # A command's arguments have no keywords, so they may be renamed.
    yield from broken_calls(*([*each.get("arguments", []), "/"] for each in (old, new)))


@pytest.fixture(scope="module")
def found():
    """Each break, as a name and a problem."""
    today = surface.describe()
    return [
        (name, problem)
        for release in RELEASES
        for name, entry in json.loads(release.read_text()).items()
        if name not in ENGINE_PORT
        for part in SPLIT.get(name, [name])
        for problem in breaks(entry, today.get(part))
    ]


def test_all_that_a_release_offered_is_still_offered(found):
    assert found == []


@pytest.mark.parametrize(
    ("old", "new", "is_break"),
    [
        ("a b=", "a b= c= * d=", False),
        ("* a=", "a=", False),
        ("a /", "b /", False),
        ("a b", "b a", True),
        ("a", "* a", True),
        ("a", "a /", True),
        ("a=", "a", True),
        ("a", "a * b", True),
        ("* a=", "* b=", True),
        ("*rest", "", True),
        ("**more", "*rest", True),
    ],
)
def test_the_guard_knows_which_changes_break_a_caller(old, new, is_break):
    assert any(broken_calls(old.split(), new.split())) == is_break


def test_subpackages_are_attributes_after_a_bare_import():
    names = "agent evals events flow models runtime store tools values workspace"
    program = f"import rabbet\nfor name in {names.split()}: getattr(rabbet, name).__path__"
    subprocess.run([sys.executable, "-c", program], check=True)
