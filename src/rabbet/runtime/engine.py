"""`Engine`: the port to a cluster that drives runs in place of this process."""

from typing import Protocol

from rabbet.events import Observer
from rabbet.runtime.holding import Holding
from rabbet.runtime.perform.performer import Hooks
from rabbet.runtime.result import Run
from rabbet.store import Store
from rabbet.store.facts import Options


class Engine(Protocol):
    """Each method raises `Refused` if the cluster cannot be reached."""

    async def accept(
        self, store: Store, options: Options, hooks: Hooks, *, uses_tree: bool
    ) -> Options:
        """The options of a new run, with where it will live."""

    async def hold(self, holding: Holding) -> Run:
        """Have the run driven as far as it can go."""

    async def join(
        self, store: Store, run: str, hooks: Hooks, observer: Observer | None, *, changes: bool
    ) -> Run | None:
        """Follow a run that is going, which takes no `changes` of options. None if it is not."""
