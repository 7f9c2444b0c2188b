"""Reading a cloud account's settings, and checking for its extra. Nothing here sends anything."""

import os
import re
from importlib.util import find_spec

from rabbet.models.model import ModelUnavailable


def setting(option: str, given: str, *variables: str) -> str:
    """The value given in code, else the first one in the environment, else nothing."""
    for source, value in ((option, given), *((name, os.environ.get(name)) for name in variables)):
        if value := (value or "").strip():
            return checked(option, value, source)
    return ""


def checked(option: str, value: str, source: str) -> str:
    """A region becomes part of a host's name, so a stray `/` would send credentials elsewhere."""
    form = r"[a-z0-9][a-z0-9-]*" if option == "region" else r"[a-z0-9][a-z0-9.:-]*"
    if not re.fullmatch(form, value):
        raise ModelUnavailable(
            f"{source} is not the id of a {option}: write it in small letters, digits and hyphens"
        )
    return value


def is_installed(*modules: str) -> bool:
    try:
        return all(map(find_spec, modules))
    except ImportError:  # The package above it is missing.
        return False


def missing_extra(extra: str, otherwise: str) -> ModelUnavailable:
    return ModelUnavailable(
        f'{extra} needs the `{extra}` extra: run pip install ".[{extra}]" in your clone of Rabbet, '
        f"or {otherwise}"
    )
