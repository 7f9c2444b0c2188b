"""Whatever wraps a tool, its options hold, the wrapper runs, and bound arguments stay hidden."""

import functools
import inspect
from functools import partial

import pytest
import tenacity

from rabbet.tools import Context, ToolError, as_tool, tool
from rabbet.tools.builtin import edit

CONTEXT = Context("deps", "run", "key")
OPTIONS = {"name": "repay", "description": "Pays.", "idempotent": True, "timeout": 60}
guarded = tool(needs_approval=True, **OPTIONS)


@guarded
def refund(account: str, cents: int, context: Context):
    return [account, cents, context.deps]


def marked(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return [*function(*args, **kwargs), "wrapped"]

    return wrapper


def marked_async(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return [*function(*args, **kwargs), "wrapped"]

    return wrapper


class Marked:
    """A decorator that is an object."""

    def __init__(self, inner):
        functools.update_wrapper(self, inner)

    def __call__(self, *args, **kwargs):
        return [*self.__wrapped__(*args, **kwargs), "wrapped"]


class Proxy:
    """It claims its target's class, as wrapt's decorators do."""

    def __init__(self, inner):
        self.__wrapped__ = inner

    __class__ = property(lambda self: type(self.__wrapped__))
    __call__ = Marked.__call__

    def __getattr__(self, name):
        return getattr(self.__wrapped__, name)


def run_marked(function, *args, **kwargs):
    return [*function(*args, **kwargs), "wrapped"]


@functools.wraps(refund)
def narrowed(cents, context):
    return [*refund("a", cents, context), "wrapped"]


class Shop:
    @marked
    @guarded
    def above(self, cents: int, context: Context):
        return ["a", cents, context.deps]

    @guarded
    @functools.lru_cache  # noqa: B019
    @marked
    def below(self, cents: int, context: Context):
        return ["a", cents, context.deps]

    @classmethod
    @marked
    @guarded
    def of_class(cls, cents: int, context: Context):
        return ["a", cents, context.deps]


WRAPPED = {
    "partial of a wrapper": partial(marked(refund), account="a"),
    "positional partial": partial(marked(refund), "a"),
    "wrapper of a partial": marked(partial(refund, account="a")),
    "async": marked_async(partial(refund, "a")),
    "object": Marked(partial(refund, account="a")),
    "proxy": Proxy(tool(partial(refund, account="a"))),
    "stacked": tenacity.retry(functools.lru_cache(marked(partial(refund, account="a")))),
    "named partial": marked(functools.update_wrapper(partial(refund, "a"), refund)),
    "partial as decorator": partial(functools.wraps(refund)(partial(run_marked, refund)), "a"),
    "tool again": tool(marked(tool(partial(refund, account="a")))),
    "own signature": narrowed,
    "above a method": Shop().above,
    "below a method": Shop().below,
    "class method": Shop.of_class,
}


@pytest.mark.parametrize("given", WRAPPED.values(), ids=WRAPPED)
async def test_the_options_hold_and_the_wrapper_runs(given):
    made = as_tool(given)
    assert (made.name, made.spec.description) == ("repay", "Pays.")
    assert (made.needs_approval, made.idempotent, made.timeout) == (True, True, 60)
    assert list(made.spec.parameters["properties"]) == ["cents"]
    assert await made.call({"cents": 5}, CONTEXT) == ["a", 5, "deps", "wrapped"]
    with pytest.raises(ToolError, match="account: unexpected field"):
        await made.call({"cents": 5, "account": "b"}, CONTEXT)


def test_a_wrapped_partial_has_the_name_and_docstring_of_its_function():
    def look(key: str, item: str):
        """Looks."""

    made = as_tool(marked(marked(partial(look, key="secret"))))
    assert (made.name, made.spec.description) == ("look", "Looks.")
    assert "secret" not in repr(made.spec)
    renamed = marked(tool(look))
    renamed.__name__, renamed.__doc__ = "peek", "Peeks."
    assert (as_tool(renamed).name, as_tool(renamed).spec.description) == ("peek", "Peeks.")


def test_options_given_on_top_win_and_a_writer_still_runs_alone():
    made = tool(marked(refund), name="pay", needs_approval=False)
    assert (made.name, made.needs_approval, made.idempotent) == ("pay", False, True)
    assert as_tool(marked(edit)).exclusive


async def test_tenacity_retries_an_async_tool():
    tries = []

    @tenacity.retry(stop=tenacity.stop_after_attempt(3))
    @guarded
    async def flaky(n: int):
        tries.append(n)
        return 1 / (len(tries) - 1)

    assert await as_tool(flaky).call({"n": 7}, CONTEXT) == 1
    assert tries == [7, 7]
    assert not inspect.iscoroutinefunction(refund)


def test_a_decorator_without_wraps_cannot_shed_the_approval():
    def opaque(function):
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs)

        return wrapper

    def explicit(function):
        def pay(cents: int):
            return function("a", cents, CONTEXT)

        return pay

    class Opaque:
        def __init__(self, function):
            self.function = function

        def __call__(self, *args, **kwargs):
            return self.function(*args, **kwargs)

    for hidden in (opaque(refund), marked(opaque(marked(refund))), Opaque(refund)):
        with pytest.raises(TypeError, match=r"hides the tool repay.*functools\.wraps"):
            as_tool(hidden)
    assert as_tool(explicit(opaque(refund))).needs_approval is True
    assert not tool(explicit(refund), needs_approval=False).needs_approval
    assert not as_tool(explicit(tool(refund, needs_approval=False))).needs_approval


def test_a_class_method_needs_no_docstring():
    class Shop:
        @classmethod
        @tool
        def price(cls, item: str) -> int:
            return len(item)

    assert Shop.price("oak") == 3
