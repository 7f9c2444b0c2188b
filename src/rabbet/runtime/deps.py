"""Making a run's `deps` from its tags, since they cannot be stored with it."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, cast

from rabbet.errors import Refused
from rabbet.runtime.programs.references import is_reference, load_written


async def deps_for(deps: Any, tags: Mapping[str, str]) -> Any:
    """`deps` is a function of the tags, sync or async. Anything else is given as it is."""
    made = deps(dict(tags)) if is_factory(deps) else deps
    return await made if inspect.isawaitable(made) else made


def is_factory(given: Any) -> bool:
    """Some objects can be called without being factories, such as a SQLite connection."""
    return inspect.isroutine(given) or isinstance(given, type | partial)


def load_deps(written: str) -> Callable[[dict[str, str]], Any]:
    """The function that a person has named after `--deps`. Raises `Refused`."""
    if not is_reference(written):
        raise Refused(
            f"--deps names a function of the run's tags, as FILE.py:NAME or module:NAME, "
            f"and not {written!r}"
        )
    function, _ = load_written(written, (cast(type, Callable),), Path.cwd())
    assert callable(function)
    return partial(function)
