"""What every command that runs agents sets up: the events file, and a clean end on a signal."""

import asyncio
import json
import signal
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from rabbet.events import Event, observers

T = TypeVar("T")


@contextmanager
def events_to(path: Path | None) -> Iterator[None]:
    if path is None:
        yield
        return
    with path.open("w", encoding="utf-8", buffering=1) as file:

        def write(event: Event) -> None:
            file.write(json.dumps(event.to_dict()) + "\n")

        unsubscribe = observers.subscribe(write)
        try:
            yield
        finally:
            unsubscribe()


def until_interrupted(work: Coroutine[Any, Any, T]) -> T:
    """Run it. SIGTERM and SIGHUP cancel it as Ctrl-C does, and raise `KeyboardInterrupt` too."""

    async def main() -> T:
        task = asyncio.current_task()
        assert task is not None
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await work

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
