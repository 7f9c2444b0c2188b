"""`Temporal`: the engine that hands a run to workers."""

import os
import socket
from typing import Any

from msgspec.structs import replace

from rabbet.durable.facts import Options
from rabbet.durable.options import RunConfig
from rabbet.durable.result import Run
from rabbet.durable.session import RunSession
from rabbet.errors import Refused
from rabbet.events import Observer
from rabbet.flow.survey import writes_to_git
from rabbet.runtime.programs import FlowProgram
from rabbet.runtime.takeover import StoredRun, stored_run
from rabbet.store import RunHeld, Store, open_store
from rabbet.temporal.client.attach import attach
from rabbet.temporal.client.workflow_client import WorkflowClient
from rabbet.temporal.cluster import Cluster
from rabbet.temporal.providers import unknown_provider


class Temporal(Cluster):
    """Pass one as `engine=` to `run`, `resume`, `answer` or `rerun`, to have workers do the work.

    Args:
        address: The server's `HOST:PORT`.
        detach: Return as soon as the workflow is started, with the status `running`.
        namespace: The Temporal namespace.
        queue: The task queue that the workers serve.
        tls: Whether to use TLS, or temporalio's own `TLSConfig`. By default TEMPORAL_TLS, or else
            on if there is a certificate or an API key would leave this machine.
        api_key: For Temporal Cloud. By default, TEMPORAL_API_KEY.
        tls_cert: The client certificate: a PEM file's path, or its content as bytes. By default,
            TEMPORAL_TLS_CLIENT_CERT_PATH or TEMPORAL_TLS_CLIENT_CERT_DATA.
        tls_key: Its private key, likewise. By default, TEMPORAL_TLS_CLIENT_KEY_PATH or _DATA.
        tls_ca: The private authority that signed the server's certificate, likewise. By default,
            TEMPORAL_TLS_SERVER_CA_CERT_PATH or _DATA.
        tls_server_name: The name in the server's certificate, if that is not the address's host.
            By default, TEMPORAL_TLS_SERVER_NAME.
    """

    def __init__(self, address: str, *, detach: bool = False, **cluster: Any) -> None:
        super().__init__(address, **cluster)
        self.detach = detach

    # The methods below implement `rabbet.durable.options.Engine`, and are for Rabbet to call.

    async def accept(self, config: RunConfig, *, uses_tree: bool) -> Options:
        """Check that a new run can go on this cluster, and give the options to store with it.

        Args:
            config: The run's options.
            uses_tree: Whether it needs this machine's working tree.
        """
        _check(config)
        await self.connect(open_store(config.store))
        options = replace(config.saved, temporal=self.place(on_this_host=uses_tree))
        if not os.environ.get("RABBET_MODEL", "").strip():
            return replace(options, default_model=None)  # The workers' default applies.
        return options

    async def model_problem(self, config: RunConfig, model: str) -> str | None:
        """Say why no worker could use a model. It looks for no key, since the workers have those.

        Args:
            config: The run's options.
            model: The model's name.
        """
        return await unknown_provider(self, open_store(config.store), model)

    async def drive(self, session: RunSession) -> Run:
        """Start the run's workflow and, unless detached, follow it until it ends or waits.

        Args:
            session: The run, whose lease passes to the workflow.
        """
        store, lease = open_store(session.config.store), session.log.lease
        try:
            stored = await StoredRun.find(store, lease.run)
            client = await self._client(stored)
            if not self.detach:
                return await attach(stored, client, session.config, session)
            await client.start(lease, session.config.in_doubt, {}, attached=None)
        except BaseException:
            if store.keeper.is_kept(lease):  # It has not been handed to a workflow.
                await store.release(lease)
            raise
        notes = (*session.notes, *filter(None, [await client.missing_worker()]))
        return Run(id=lease.run, status="running", notes=notes)

    async def join(
        self, store: Store, run: str, hooks: RunConfig, observer: Observer | None, *, changes: bool
    ) -> Run | None:
        """`follow`, with the store and the observer given apart from the other options.

        Args:
            store: The store that has the run.
            run: The run's id.
            hooks: The options that `Flow.prepare` gave.
            observer: A function that hears the run's events.
            changes: As for `follow`.
        """
        config = replace(hooks, store=store.place, observer=observer)
        return await self.follow(run, config, changes=changes)

    async def follow(self, run: str, config: RunConfig, *, changes: bool) -> Run | None:
        """Follow a run whose workflow is live. Gives None if it has no such workflow.

        Args:
            run: The run's id.
            config: The caller's options.
            changes: Whether they differ from the stored ones, which a live run refuses.
        """
        _check(config)
        stored = await StoredRun.find(open_store(config.store), run)
        client = await self._client(stored)
        if (await stored.store.summary(run)).status != "running" or not await client.is_live():
            host, program = (stored.options.temporal or {}).get("host"), stored.program()
            is_elsewhere = host not in (None, socket.gethostname())
            if is_elsewhere and isinstance(program, FlowProgram) and writes_to_git(program.flow):
                raise Refused(f"run {run} uses the git repository on {host}: resume it there")
            return None
        if changes:
            raise RunHeld(f"run {run} is going on Temporal, so its options stay: stop it first")
        return await (
            stored_run(stored.store, run) if self.detach else attach(stored, client, config)
        )

    async def _client(self, stored: StoredRun) -> WorkflowClient:
        assert stored.options.temporal is not None
        connection = await self.connect(stored.store)
        return WorkflowClient(self, connection, stored.store, stored.id, stored.options.temporal)


def _check(config: RunConfig) -> None:
    if config.model is not None:
        raise ValueError("a Model object cannot be sent to workers: name the model instead")
