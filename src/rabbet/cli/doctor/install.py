"""Checking the install, the keys and the store, without a request to any provider.

A cloud's default credentials are not looked for, since that search can itself send requests.
"""

import os
import re
from importlib import metadata
from pathlib import Path

from rabbet.cli.doctor.report import Finding, Report, Result, version_of
from rabbet.errors import RabbetError
from rabbet.models import ModelError, default_model_name, resolve_model
from rabbet.models.endpoint import find_endpoint
from rabbet.models.providers import PROVIDERS, Provider
from rabbet.models.resolve import EMBEDDED_DEFAULT
from rabbet.store.opening import locate, open_store
from rabbet.workspace.bubblewrap import find_bubblewrap

_SIGNS_OF_USE = {
    "vertex": ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK", "AWS_BEDROCK_BASE_URL"),
}


def examine_install() -> Report:
    report = Report()
    report.findings |= _packages()
    report.findings["default model"] = _default_model()
    providers = {name: found for name, row in PROVIDERS.items() if (found := _provider(row))}
    report.findings |= providers or {"keys": Finding("ok", "no provider's key or address is set")}
    report.findings["store"] = _store()
    report.findings["sandbox"] = _sandbox()
    report.notes.append("No model was asked. `rabbet doctor PROVIDER/NAME` tries one.")
    return report


def _packages() -> dict[str, Finding]:
    """Go by the installed package's own list of what it and each extra need."""
    try:
        requirements = metadata.requires("rabbet") or []
    except metadata.PackageNotFoundError:
        return {"install": Finding("skipped", "Rabbet runs from its source, and is not installed")}
    groups: dict[str, dict[str, str]] = {}
    for requirement in requirements:
        extra = re.search(r"extra == .([\w-]+)", requirement)
        name = re.split(r"[^\w.-]", requirement)[0]
        groups.setdefault(extra[1] if extra else "", {})[name] = version_of(name)
    findings = {}
    for group, versions in sorted(groups.items()):
        missing = ", ".join(name for name, version in versions.items() if version == "missing")
        target = f'".[{group}]"' if group else "."
        cure = f"no {missing}: run pip install {target} in your clone of Rabbet"
        listed = ", ".join(f"{name} {version}" for name, version in versions.items())
        findings[f"extra {group}" if group else "install"] = (
            Finding("lacks" if group else "failed", cure, "setup", "not-installed")
            if missing
            else Finding("ok", listed)
        )
    return findings


def _default_model() -> Finding:
    name = default_model_name()
    try:
        resolve_model(name)
    except ModelError as error:
        is_chosen = name != EMBEDDED_DEFAULT  # A user who names every model needs no default.
        return Finding("failed" if is_chosen else "lacks", str(error), "setup", "settings")
    return Finding("ok", name)


def _provider(provider: Provider) -> Finding | None:
    """What the environment says of a provider, or None if it says nothing."""
    names = (*provider.key_variables, provider.base_url_variable)
    names += _SIGNS_OF_USE.get(provider.name, ())
    if not (given := [name for name in dict.fromkeys(names) if os.environ.get(name, "").strip()]):
        return None
    said = f"{' and '.join(given)} {'is' if len(given) == 1 else 'are'} set"
    try:
        endpoint = find_endpoint(provider)
    except ModelError as error:
        # Other programs read a cloud's variables too, so they do not show that it is meant for us.
        result: Result = "lacks" if provider.cloud else "failed"
        return Finding(result, f"{said}, but {error}", "setup", "settings")
    if provider.cloud and not endpoint.has_key:
        return Finding("ok", f"{said}; default credentials were not looked for")
    return Finding("ok", f"{said}, for {endpoint.address}")


def _sandbox() -> Finding:
    try:
        return Finding("ok", f"{find_bubblewrap()} starts")
    except RabbetError as error:
        return Finding("lacks", str(error), "setup", "not-installed")


def _store() -> Finding:
    try:
        place = locate()
        if isinstance(place, Path) and not place.exists():
            return _unmade_store(place)
        return Finding("ok", open_store(place).target)
    except (RabbetError, OSError) as error:
        return Finding("failed", str(error), "setup", "store")


def _unmade_store(path: Path) -> Finding:
    nearest = next(parent for parent in path.parents if parent.exists())
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return Finding("ok", f"{path} will be made by the first run")
    detail = f"{path} cannot be made in {nearest}: set RABBET_STORE to a path that can be written"
    return Finding("failed", detail, "setup", "store")
