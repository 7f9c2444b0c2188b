"""An argument that a decorator supplies is hidden from the model, and no other is."""

from contextlib import nullcontext
from functools import wraps

import pytest

from rabbet import Context, step, tool, workflow
from rabbet.tools import as_tool

CONTEXT = Context(None, "run", "key")


class Connection:
    name = "own"


def wrappers(f):
    def by_position(*args, **kwargs):
        return f(Connection(), *args, **kwargs)

    async def by_keyword(*args, **kwargs):
        return f(*args, db=Connection(), **kwargs)

    def by_item(*args, **kwargs):
        with nullcontext(Connection()) as connection:
            kwargs["db"] = connection
            return f(*args, **kwargs)

    def beside_its_own(n, **kwargs):
        return f(Connection(), n, **kwargs)

    return [wraps(f)(each) for each in (by_position, by_keyword, by_item, beside_its_own)]


def count(db: Connection, n: int) -> str:
    """Count.

    Args:
        db: The connection.
        n: How many.
    """
    return f"{db.name} {n}"


@pytest.mark.parametrize(
    "wrapper", [*wrappers(count), wrappers(tool(lambda db, n: count(db, n), name="count"))[0]]
)
async def test_a_supplied_argument_is_hidden(wrapper):
    made = as_tool(wrapper)
    assert list(made.spec.parameters["properties"]) == ["n"]
    assert "connection" not in made.spec.description
    assert await made.call({"n": 2}, CONTEXT) == "own 2"


async def test_a_step_need_not_be_given_it():
    @workflow
    async def main():
        return [await step(wrapper, n=2) for wrapper in wrappers(count)]

    assert (await main.run()).output == ["own 2"] * 4


def changers(f):
    def item(*args, **kwargs):
        kwargs["word"] = kwargs["word"].strip()
        return f(*args, **kwargs)

    def popped(*args, **kwargs):
        return f(kwargs.pop("word").strip(), *args, **kwargs)

    def named(word, *args, **kwargs):
        return f(word.strip(), *args, **kwargs)

    def unpacked(*args):
        first, *args = args
        return f(first.strip(), *args)

    def sometimes(*args, **kwargs):
        if not kwargs:
            return f(word="tea")
        return f(*args, **kwargs).strip()

    return [wraps(f)(each) for each in (item, popped, named, unpacked, sometimes)]


def echo(word: str) -> str:
    return word


@pytest.mark.parametrize("wrapper", changers(echo))
async def test_an_argument_that_a_decorator_only_changes_is_still_offered(wrapper):
    assert await tool(wrapper).call({"word": " hi "}, CONTEXT) == "hi"
