"""Calling a `needs_approval` predicate: a function that says whether one call needs approval.

A predicate either names the tool's parameters (`lambda cents: cents > 100`), or has one other
parameter, which gets them all in a dict (`lambda args: args["cents"] > 100`).
"""

import inspect
import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from inspect import Parameter
from typing import Any, NamedTuple, NoReturn

from rabbet.tools.context import Context
from rabbet.tools.signature import AnnotationScope
from rabbet.tools.threads import off_loop
from rabbet.tools.wrappers import VARIADIC, open_signature
from rabbet.values import nearest

NeedsApproval = bool | Callable[..., Any]

_USUAL_DICT_NAMES = ("args", "arguments", "kwargs", "params")
_SCALARS = (str, int, float, bool)

logger = logging.getLogger("rabbet")


class CallValues(NamedTuple):
    """The Python values that a tool's function will get in one call, by parameter name."""

    arguments: dict[str, Any]
    on_request: dict[str, Any]
    """`self`, which a predicate gets only if it names it."""
    contexts: Collection[str] = ()
    """The names of the tool's `Context` parameters."""


class Predicate:
    """A predicate matched to a tool's parameter names. Raises `TypeError` if they do not fit."""

    def __init__(self, function: Callable[..., Any], tool: str, names: Collection[str]) -> None:
        self._function = function
        self._tool = tool
        self._names = names
        try:
            everything = open_signature(function).signature.parameters.values()
        except ValueError:
            self._refuse("has no signature that can be read")
        self._parameters = [each for each in everything if each.kind not in VARIADIC]
        self._takes_rest = any(each.kind is Parameter.VAR_KEYWORD for each in everything)
        if everything and not self._parameters and not self._takes_rest:
            self._refuse("takes only positional arguments without names")
        scope = AnnotationScope(function)
        self._contexts = [each.name for each in self._parameters if self._is_context(each, scope)]
        self._dict_name = self._find_dict_parameter(scope)

    def _is_context(self, parameter: Parameter, scope: AnnotationScope) -> bool:
        with suppress(NameError):  # The annotation may be imported for type checkers only.
            if scope.is_context(parameter.annotation):
                return True
        return parameter.name == "context" and "context" not in self._names

    def _find_dict_parameter(self, scope: AnnotationScope) -> str | None:
        own = [each for each in self._parameters if each.name not in self._contexts]
        unknown = [each for each in own if each.name not in self._names]
        for each in unknown:
            if each.name not in _USUAL_DICT_NAMES and (meant := nearest(each.name, self._names)):
                self._refuse(f"takes {each.name!r}, which looks like a misspelling of {meant!r}")
        required = [each for each in unknown if each.default is Parameter.empty]
        if not required:
            # With nothing to tell it the arguments, `lambda amount=0: …` would always say the same.
            if unknown and len(unknown) == len(self._parameters) and not self._takes_rest:
                return unknown[0].name
            return None
        first, hint = required[0], None
        with suppress(NameError):
            hint = scope.resolve(first.annotation)
        if len(required) > 1 or len(unknown) < len(own) or hint in _SCALARS:
            self._refuse(f"takes {first.name!r}, which is no parameter of the tool")
        return first.name

    def _refuse(self, problem: str) -> NoReturn:
        raise TypeError(
            f"the needs_approval function of {self._tool} {problem}. Name its parameters as the "
            f"tool's ({', '.join(self._names) or 'it has none'}), or give it one named args, "
            "which gets them all in a dict"
        ) from None

    async def __call__(self, values: CallValues, context: Context[Any]) -> Any:
        known = values.arguments | values.on_request
        known |= dict.fromkeys([*values.contexts, *self._contexts], context)
        if name := self._dict_name:
            known[name] = (dict if name in _USUAL_DICT_NAMES else _StrictDict)(values.arguments)
        positional, named = [], dict(values.arguments) if self._takes_rest else {}
        for each in self._parameters:
            named.pop(each.name, None)
            if each.kind is Parameter.POSITIONAL_ONLY:
                positional.append(known.get(each.name, each.default))
            elif each.name in known:
                named[each.name] = known[each.name]
        if inspect.iscoroutinefunction(self._function):
            return await self._function(*positional, **named)
        answer = await off_loop(self._function, *positional, **named)
        return await answer if inspect.isawaitable(answer) else answer


class _StrictDict(dict[str, Any]):
    """The arguments, in a dict that raises if it is used as if it were one of them.

    On a tool whose parameter is `command`, `lambda cmd: "rm" in cmd` gets this dict. A plain one
    would make it answer no to every call, and nobody would notice.
    """

    def _misused(self) -> NoReturn:
        raise TypeError(f"it got a dict of {', '.join(self)}, and used it as a single argument")

    def __len__(self) -> int:
        self._misused()

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or self._misused()

    def __eq__(self, other: object) -> bool:
        return dict(self) == other if isinstance(other, Mapping) else self._misused()

    def __ne__(self, other: object) -> bool:
        return not self == other


async def ask_predicate(
    function: Callable[..., Any], tool: str, values: CallValues, context: Context[Any]
) -> bool:
    """Whether the call needs approval. If the predicate gives no clear answer, it does."""
    names = [*values.arguments, *values.on_request, *values.contexts]
    try:
        answer = await Predicate(function, tool, names)(values, context)
        if answer is not None:
            return bool(answer)
        problem = "returned None, and not True or False"
    except Exception as error:
        problem = f"raised {type(error).__name__}: {error}"
    logger.warning("a call of %s needs approval, since its needs_approval %s", tool, problem)
    return True
