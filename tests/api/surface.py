"""Describes the public surface of whichever Rabbet is on the path, as JSON with one entry a line.

To record a release, from the root of this repository:

    mkdir release && git archive COMMIT src | tar -x -C release
    PYTHONPATH=release/src python tests/api/surface.py > tests/api/releases/VERSION.json

In a list of parameters, `name=` has a default, and `/`, `*` and `**` mean what they do in Python.
Keywords that come through `Unpack[TypedDict]` are listed one by one.
"""

import ast
import functools
import inspect
import json
import pkgutil
import re
import sys
import typing
from importlib import import_module

import click
import msgspec

import rabbet

DOCUMENTED = {"rabbet.evals.testing": ["as_tests"], "rabbet.events.otel": ["instrument"]}
"""Names that the docs give, in modules that are no packages."""

PROTOCOL_METHODS = {"__call__", "__enter__", "__aenter__", "__iter__", "__aiter__", "__await__"}
P = inspect.Parameter


def exports():
    """Each public module, with its names."""
    packages = [m.name for m in pkgutil.walk_packages(rabbet.__path__, "rabbet.") if m.ispkg]
    found = {name: getattr(import_module(name), "__all__", []) for name in ["rabbet", *packages]}
    return {name: sorted(names) for name, names in sorted((found | DOCUMENTED).items()) if names}


def public_objects():
    for module, names in exports().items():
        for name in names:
            yield f"{module}.{name}", getattr(import_module(module), name)


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("rabbet")


def is_method(member):
    return inspect.isroutine(member) and callable(member)


def members(cls):
    """The methods, properties and constants that a class has from Rabbet's own classes."""
    names = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    public = (name for name in names if not name.startswith("_") or name in PROTOCOL_METHODS)
    return {name: getattr(cls, name, None) for name in sorted(public)}


@functools.cache
def _own_attributes(cls):
    assigned = re.findall(r"\bself\.([a-z]\w*)(?=(?:: [^=\n]+|(?:, self\.\w+)*) = )", _init(cls))
    return {name for name in [*inspect.get_annotations(cls), *assigned] if name[0] != "_"}


def _init(cls):
    init = vars(cls).get("__init__")
    written = inspect.isfunction(init) and is_ours(init) and init.__code__.co_filename[0] != "<"
    return inspect.getsource(init) if written else ""


def attributes(cls):
    declared = {name for base in cls.__mro__ if is_ours(base) for name in _own_attributes(base)}
    return sorted(declared | {n for n, v in members(cls).items() if not is_method(v)})


def parameters(function):
    """Its parameters without `self`, and with the keywords of an `Unpack` in place of `**`."""
    try:
        found = list(inspect.signature(function).parameters.values())
    except ValueError:  # An exception with no `__init__` of its own.
        return []
    found = [each for each in found if each.name != "self"]
    if found and (options := _unpacked(function, found[-1])):
        found[-1:] = [
            P(key, P.KEYWORD_ONLY, default=P.empty if key in options.__required_keys__ else None)
            for key in options.__annotations__
        ]
    return found


def _unpacked(function, parameter):
    annotation = parameter.annotation
    if typing.get_origin(annotation) is typing.Unpack:
        return typing.get_args(annotation)[0]
    if not str(annotation).startswith("Unpack["):
        return None
    name = annotation.removeprefix("Unpack[").removesuffix("]")
    module = sys.modules[function.__module__]
    for node in ast.walk(ast.parse(inspect.getsource(module))):  # Perhaps under TYPE_CHECKING.
        if isinstance(node, ast.ImportFrom) and name in [alias.name for alias in node.names]:
            return getattr(import_module(node.module), name)
    return getattr(module, name)


def _written(function):
    written, kinds = [], [each.kind for each in parameters(function)]
    for index, each in enumerate(parameters(function)):
        if each.kind is P.KEYWORD_ONLY and not any(word.startswith("*") for word in written):
            written.append("*")
        stars = {P.VAR_POSITIONAL: "*", P.VAR_KEYWORD: "**"}.get(each.kind, "")
        written.append(stars + each.name + ("" if each.default is P.empty else "="))
        if each.kind is P.POSITIONAL_ONLY and P.POSITIONAL_ONLY not in kinds[index + 1 :]:
            written.append("/")
    return written


def _function(function):
    inner = inspect.unwrap(function)
    is_async = inspect.iscoroutinefunction(inner)
    return {"is": "async function" if is_async else "function", "takes": _written(function)}


def _class(name, cls):
    entry = {"is": "class", "takes": _written(cls), "has": attributes(cls)}
    if issubclass(cls, BaseException):
        entry["bases"] = [base.__name__ for base in cls.__mro__[1:-2]]
    yield name, entry
    for member, value in members(cls).items():
        if is_method(value):
            yield f"{name}.{member}", _function(value)


def python_names():
    for name, thing in public_objects():
        if inspect.isclass(thing) and is_ours(thing):
            yield from _class(name, thing)
        elif inspect.isfunction(thing):
            yield name, _function(thing)
        elif typing.get_origin(thing) is typing.Literal:
            yield name, {"is": "value", "has": list(typing.get_args(thing))}
        else:
            yield name, {"is": "value"}


def commands():
    app = import_module("rabbet.cli.app").app
    for name, command in {"": app, **app.commands}.items():
        flags, takes = [], []
        for each in command.params:
            if isinstance(each, click.Argument):
                takes.append(each.name + ("" if each.required else "="))
                continue
            for flag in [*each.opts, *each.secondary_opts]:
                flags.append(flag if each.is_flag else f"{flag} VALUE")
                flags += [f"{flag} {choice}" for choice in getattr(each.type, "choices", ())]
        yield f"rabbet {name}".strip(), {"is": "command", "arguments": takes, "has": flags}


def routes():
    folder = import_module("rabbet.dashboard").__path__
    for module in pkgutil.walk_packages(folder, "rabbet.dashboard."):
        for route in getattr(import_module(module.name), "routes", ()):
            for method in sorted(route.methods - {"HEAD"}):
                yield f"{method} {route.path}", {"is": "route"}


def event_keys():
    events = import_module("rabbet.events")
    for name in events.__all__:
        cls = getattr(events, name)
        if inspect.isclass(cls) and hasattr(cls, "to_dict") and cls is not events.Event:
            sample = _sample(msgspec.inspect.type_info(cls))
            entry = {"is": "json", "has": sorted(_keys(sample.to_dict()))}
            yield f"{name} as JSON", entry


def _sample(kind):
    """A value with every optional part filled in, since `to_dict` leaves out what is None."""
    kinds = msgspec.inspect
    match kind:
        case kinds.StructType():
            return kind.cls(**{field.name: _sample(field.type) for field in kind.fields})
        case kinds.UnionType():
            return _sample(next(t for t in kind.types if not isinstance(t, kinds.NoneType)))
        case kinds.VarTupleType() | kinds.ListType():
            return (_sample(kind.item_type),)
        case kinds.DictType():
            return {}
    return "x" if isinstance(kind, kinds.StrType | kinds.LiteralType | kinds.AnyType) else 1


def _keys(data, prefix=""):
    if isinstance(data, list | tuple):
        yield from _keys(data[0], prefix)
    elif isinstance(data, dict):
        for key, value in data.items():
            is_name = key == "kind" and value != "x"
            yield f"{prefix}{key}={value}" if is_name else prefix + key
            yield from _keys(value, f"{prefix}{key}.")


def describe():
    return dict([*python_names(), *commands(), *routes(), *event_keys()])


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in describe().items())
    print("{\n" + ",\n".join(lines) + "\n}")
