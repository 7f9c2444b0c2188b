"""A digest of all that a Python agent is made of, by which a rerun tells whether it has changed."""

import hashlib
import inspect
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from rabbet.agent.definition import AgentDefinition
from rabbet.models import name_of
from rabbet.tools.builtin import BUILTIN_NAMES
from rabbet.values import json_schema


def digest_of(agent: AgentDefinition) -> str:
    """It covers the whole of each file that holds one of the agent's functions."""
    return hashlib.sha256(repr(list(_parts(agent))).encode(errors="replace")).hexdigest()[:16]


def works_in_tree(agent: AgentDefinition) -> bool:
    """Whether it, or one of its delegates, has a built-in tool."""
    own = any(
        tool.name in BUILTIN_NAMES and _code_of(tool)[0].startswith("rabbet.")
        for tool in agent.tools
    )
    return own or any(map(works_in_tree, agent.delegates))


def _parts(agent: AgentDefinition) -> Iterator[object]:
    models = [name_of(model) for model in (agent.model, *agent.failover) if model]
    yield agent.name, models, agent.settings, agent.max_steps, agent.retry, len(agent.toolsets)
    yield (
        agent.instructions if isinstance(agent.instructions, str) else _code_of(agent.instructions)
    )
    yield agent.output and json_schema(agent.output), agent.trim and _code_of(agent.trim)
    for tool in agent.tools:
        yield tool.spec, bool(tool.needs_approval), _code_of(tool)
    for delegate in agent.delegates:
        yield from _parts(delegate)


def _code_of(function: Any) -> tuple[str, str]:
    """The module of a function or a tool, and a digest of its file or else of its bytecode."""
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    module = inspect.getmodule(function if inspect.isroutine(function) else type(function))
    name = getattr(module, "__name__", "")
    code = getattr(function, "__code__", None)
    try:
        file = Path(code.co_filename if code else getattr(module, "__file__", None) or "")
        text = _file_digest(file, file.stat().st_mtime_ns)
    except OSError:  # It was typed into a notebook, say.
        text = repr(code and (code.co_code, code.co_consts, code.co_names))
    return name if name.startswith("rabbet.") else "", text


@lru_cache(maxsize=256)
def _file_digest(file: Path, _changed_at: int) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
