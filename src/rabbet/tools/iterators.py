"""Reading out the generators, cursors and other iterators in a tool's result, up to a limit."""

from collections.abc import AsyncIterator, Iterator
from io import IOBase
from itertools import islice
from typing import Any

from rabbet.tools.tool import ToolError
from rabbet.values.json_data import MAX_DEPTH

MOST_ITEMS = 100_000
_SCALARS = frozenset({str, int, float, bool, type(None)})


async def gathered(source: AsyncIterator[Any]) -> Iterator[Any]:
    """Its items, up to the first that is one too many for `read_out`."""
    items = []
    async for item in source:
        items.append(item)
        if len(items) > MOST_ITEMS:
            break
    return iter(items)


def read_out(result: Any, tool: str) -> Any:
    """The result with a list for each iterator in its lists and dicts. It is not changed."""
    try:
        return _read_out(result, tool, 0)
    except RecursionError:  # It is refused when it is written, with the reason.
        return result


def _read_out(value: Any, tool: str, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise RecursionError
    is_iterator = isinstance(value, Iterator) and not isinstance(value, IOBase)
    if is_iterator and len(value := list(islice(value, MOST_ITEMS + 1))) > MOST_ITEMS:
        raise ToolError(f"{tool} gave over {MOST_ITEMS:,} items. Ask it for fewer.")
    if type(value) not in (dict, list, tuple):
        return value
    changes = {
        place: read
        for place, part in (value.items() if type(value) is dict else enumerate(value))
        if type(part) not in _SCALARS and (read := _read_out(part, tool, depth + 1)) is not part
    }
    if not changes:
        return value
    if type(value) is dict:
        return value | changes
    return [changes.get(index, item) for index, item in enumerate(value)]
