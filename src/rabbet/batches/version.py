"""A digest of a program and its model, by which a batch tells that they have been edited."""

from rabbet.agent import Agent
from rabbet.batches.input_row import digest
from rabbet.durable.options import RunConfig
from rabbet.models.own_settings import name_with_settings
from rabbet.runtime import Workflow
from rabbet.runtime.code_digest import code_digest
from rabbet.runtime.loading import Program
from rabbet.store.facts import Launched


def version_of(program: Program, launched: Launched, config: RunConfig) -> str:
    """`launched` and `config` are those that any row would be launched with."""
    given = config.model or config.saved.model
    own = program.model if isinstance(program, Agent) else None
    model = given or own or config.saved.default_model
    code: object
    if snapshot := launched.snapshot:
        code = [
            {name: source.text.splitlines() for name, source in snapshot.flows.items()},
            {name: source.text.splitlines() for name, source in snapshot.agents.items()},
            {name: tool.digest for name, tool in snapshot.tools.items()},
            {name: each.digest for name, each in snapshot.middleware.items()},
            snapshot.scripts,
            *(each.python.digest for each in snapshot.classes.values() if each.python),
        ]
    else:
        code = code_digest(program.function.function if isinstance(program, Workflow) else program)
    return digest(code, model and name_with_settings(model))[:8]
