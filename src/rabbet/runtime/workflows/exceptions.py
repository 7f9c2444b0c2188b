"""A step's exception as JSON, and back as its own class, on the first pass as on a resume."""

import traceback
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticCustomError, ValidationError

from rabbet.durable.call_results import explain, storable
from rabbet.errors import RabbetError
from rabbet.runtime.user_files import is_users
from rabbet.runtime.workflows import codec
from rabbet.tools import ToolError
from rabbet.values import load_json

_BUILT_IN_FIELDS = ("errno", "strerror", "filename", "filename2", "name", "code")


class NotApproved(ToolError):
    """A step needed approval, and was denied it. The message has the reason."""


class StepError(RabbetError):
    """Stands for a step's exception whose class cannot be made again, or is no `Exception`."""


class StepTraceback(Exception):
    """The cause of a step's exception. Its text is the traceback from inside the step."""

    line = ""


def describe(error: BaseException) -> dict[str, Any]:
    """Its classes, its message, and those of its arguments and attributes that have a JSON form."""
    fields = {name: getattr(error, name, None) for name in _BUILT_IN_FIELDS}
    fields = {name: value for name, value in fields.items() if value is not None}
    fields |= codec.attributes_of(error)
    kept, text = {}, _text_of(error)
    for name, value in fields.items():
        with suppress(ValueError, RecursionError):
            kept[name] = codec.encode(value, Any)
    described: dict[str, Any] = {
        "classes": [codec.name_of_class(cls) for cls in type(error).__mro__[:-3]],
        "text": explain(error) if text is None else text,
        "summary": explain(error),
        "fields": kept,
    }
    frames = traceback.extract_tb(error.__traceback__)
    if frames := traceback.StackSummary.from_list([f for f in frames if is_users(f.filename)][-8:]):
        described["line"] = f"{frames[-1].filename}:{frames[-1].lineno}"
        described["traceback"] = "".join(frames.format())
    with suppress(ValueError, RecursionError):
        described["args"] = [codec.encode(each, Any) for each in error.args]
    if isinstance(error, BaseExceptionGroup):
        described |= {"text": error.message, "group": list(map(describe, error.exceptions))}
    if isinstance(error, ValidationError):
        described |= {"title": error.title, "invalid": load_json(error.json(include_url=False))}
    return dict(storable("an exception", described))


def rebuild(described: dict[str, Any]) -> Exception:
    error = _exception(described)
    if "traceback" in described:
        cause = StepTraceback(f"\n{described['traceback']}{described['summary']}")
        object.__setattr__(error, "__cause__", cause)
        cause.line = described["line"]
    return error


def _exception(described: dict[str, Any]) -> Exception:
    """Its own class if that can be made without its constructor, and else the nearest base."""
    if "group" in described:
        return ExceptionGroup(described["text"], list(map(rebuild, described["group"])))
    if "invalid" in described:
        return _validation_error(described["title"], described["invalid"])
    for name in described.get("classes", ()):
        with suppress(Exception):
            cls = codec.class_named(name, Exception)
            error: Exception = cls.__new__(cls)
            args = tuple(codec.decode(each, Any) for each in described.get("args", ()))
            object.__setattr__(error, "args", args)  # Its class may be frozen.
            with suppress(TypeError):  # A built-in class keeps some of its state out of reach.
                built_in: Any = next(base for base in cls.__mro__ if base.__module__ == "builtins")
                built_in.__init__(error, *error.args)
            for field, value in described.get("fields", {}).items():
                with suppress(AttributeError, ValueError):
                    object.__setattr__(error, field, codec.decode(value, Any))
            if _text_of(error) != described["text"]:
                object.__setattr__(error, "args", (described["text"],))
            if _text_of(error) is None:  # Its `__str__` needs an attribute that was not kept.
                members = {"__str__": BaseException.__str__, "__slots__": ()}
                object.__setattr__(error, "__class__", type(cls.__name__, (cls,), members))
            return error
    return StepError(described["summary"])


def _text_of(error: BaseException) -> str | None:
    with suppress(Exception):
        return str(error)
    return None


def _validation_error(title: str, problems: list[dict[str, Any]]) -> ValidationError:
    """Pydantic's error has no constructor and no attributes to set."""
    lines: list[Any] = [
        {
            "type": PydanticCustomError(each["type"], each["msg"]),
            "loc": tuple(each["loc"]),
            "input": each["input"],
        }
        for each in problems
    ]
    return ValidationError.from_exception_data(title, lines)
