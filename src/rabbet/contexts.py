"""`asynccontextmanager`, for blocks that a stream holds open across its `yield`s."""

import contextlib
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from functools import wraps
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def asynccontextmanager(
    function: Callable[P, AsyncIterator[T]],
) -> Callable[P, AbstractAsyncContextManager[T]]:
    """As contextlib's, except that its generator may have been closed before the block ends.

    An event loop that ends closes its generators in any order. So the block of an abandoned stream
    can outlive its own manager, which contextlib reports as an error.
    """
    make = contextlib.asynccontextmanager(function)

    @wraps(function)
    def manager(*args: P.args, **kwargs: P.kwargs) -> AbstractAsyncContextManager[T]:
        return _Manager(make(*args, **kwargs))

    return manager


class _Manager(Generic[T]):
    __slots__ = ("_inner",)

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __aenter__(self) -> Any:
        return self._inner.__aenter__()

    async def __aexit__(self, *raised: Any) -> bool:
        is_suspended = self._inner.gen.ag_frame is not None and not self._inner.gen.ag_running
        return is_suspended and bool(await self._inner.__aexit__(*raised))
