"""`Temporal`: the engine that hands a run to workers."""

import os
import socket
from typing import Any

from msgspec.structs import replace

from rabbet.errors import Refused
from rabbet.events import Observer
from rabbet.flow.check import check_snapshot
from rabbet.flow.survey import writes_to_git
from rabbet.runtime.holding import Holding
from rabbet.runtime.perform.performer import Hooks
from rabbet.runtime.result import Run
from rabbet.runtime.takeover import launch_of, stored_run
from rabbet.store import RunHeld, Store
from rabbet.store.facts import Options
from rabbet.temporal.client.attach import stay
from rabbet.temporal.client.workflow_client import Launcher
from rabbet.temporal.cluster import Cluster


class Temporal(Cluster):
    """For `engine=` in `flow.run`, `resume`, `answer` and `rerun`.

    With `detach`, they return once the workflow is started, with the status `running`.
    """

    def __init__(self, address: str, *, detach: bool = False, **cluster: Any) -> None:
        super().__init__(address, **cluster)
        self.detach = detach

    async def accept(
        self, store: Store, options: Options, hooks: Hooks, *, uses_tree: bool
    ) -> Options:
        _check(hooks)
        await self.connect(store)
        if not os.environ.get("RABBET_MODEL", "").strip():
            options = replace(options, default_model=None)  # Then the workers' own holds.
        return replace(options, temporal=self.place(on_this_host=uses_tree))

    async def hold(self, holding: Holding) -> Run:
        store, lease = holding.store, holding.lease
        try:
            launcher = await self._launcher(store, lease.run, holding.options)
        except BaseException:
            await store.release(lease)
            raise
        if self.detach:
            await launcher.start(lease, holding.hooks, {}, attached=False)
            notes = (*holding.notes, *filter(None, [await launcher.missing_worker()]))
            return Run(id=lease.run, status="running", notes=notes)
        hooks, observer = holding.hooks, holding.observer
        return await stay(store, lease.run, holding.flow, launcher, hooks, observer, holding)

    async def join(
        self, store: Store, run: str, hooks: Hooks, observer: Observer | None, *, changes: bool
    ) -> Run | None:
        _check(hooks)
        launched, options = launch_of(run, await store.read_turns(run, ""))
        flow = check_snapshot(launched.snapshot)
        launcher = await self._launcher(store, run, options)
        if (await store.summary(run)).status != "running" or not await launcher.is_live():
            host = (options.temporal or {}).get("host")
            if host not in (None, socket.gethostname()) and writes_to_git(flow):
                raise Refused(f"run {run} uses the git repository on {host}: resume it there")
            return None
        if changes:
            raise RunHeld(f"run {run} is going on Temporal, so its options stay: stop it first")
        if self.detach:
            return await stored_run(store, run)
        return await stay(store, run, flow, launcher, hooks, observer)

    async def _launcher(self, store: Store, run: str, options: Options) -> Launcher:
        assert options.temporal is not None
        return Launcher(self, await self.connect(store), store, run, options.temporal)


def _check(hooks: Hooks) -> None:
    if hooks.model is not None or hooks.deps is not None:
        raise ValueError("a Model object or deps cannot be sent to workers: name the model instead")
