"""The editor is the manual: each public class, function and method describes its arguments."""

import ast
import functools
import inspect
import re
from itertools import pairwise
from textwrap import dedent

from tests.api import surface


def described(docstring):
    """The names under `Args:` and `Attributes:`, with their stars."""
    sections = re.findall(r"^(?:Args|Attributes):\n((?: .*\n?)+)", docstring or "", re.M)
    return set(re.findall(r"^    (\*{0,2}\w+): +\S", "\n".join(sections), re.M))


@functools.cache
def described_by_class(cls):
    """Also the fields that have a docstring of their own."""
    body = ast.parse(dedent(inspect.getsource(cls))).body[0].body
    fields = {
        field.target.id
        for field, following in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr)
    }
    own = (cls.__doc__, getattr(vars(cls).get("__init__"), "__doc__", None))
    return fields.union(*(described(inspect.cleandoc(text or "")) for text in own))


def undescribed(thing):
    if inspect.isclass(thing):
        names = set().union(*map(described_by_class, filter(surface.is_ours, thing.__mro__)))
    else:
        names = described(inspect.getdoc(thing))
    wanted = [each.name for each in surface.parameters(thing)]
    if any(name.startswith("**") for name in names):  # As in "**options: As for `prompt`."
        wanted = [name for name in wanted if name in inspect.signature(thing).parameters]
    known = {name.lstrip("*") for name in names}
    if known - set(wanted):  # The keywords that `**` takes are described one by one.
        known |= {p.name for p in surface.parameters(thing) if p.kind is p.VAR_KEYWORD}
    return [name for name in wanted if name not in known and not name.startswith("_")]


def callables():
    for _, thing in surface.public_objects():
        if surface.is_ours(thing) and (inspect.isclass(thing) or inspect.isfunction(thing)):
            if not getattr(thing, "_is_protocol", False):  # A protocol is never called.
                yield thing
            members = surface.members(thing) if inspect.isclass(thing) else {}
            yield from (m for name, m in members.items() if surface.is_method(m) and name[0] != "_")


def test_every_public_argument_is_described():
    gaps = {
        f"{thing.__module__}:{thing.__qualname__} {' '.join(missing)}"
        for thing in callables()
        if (missing := undescribed(thing))
    }
    assert not gaps, "\n".join(sorted(gaps))
