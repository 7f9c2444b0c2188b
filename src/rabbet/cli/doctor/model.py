"""The doctor's examination of one model: what it will spend, the trials, and what it spent."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rabbet.cli.doctor.report import Finding, Report, safe, version_of
from rabbet.cli.doctor.sender import Sender
from rabbet.cli.doctor.trials import MOST_REQUESTS, Trials, most_tokens
from rabbet.events import Tokens
from rabbet.models import Model, ModelError, Usage, cost_of, resolve_model
from rabbet.models.endpoint import find_endpoint
from rabbet.models.levels import split_level
from rabbet.models.providers import find_provider
from rabbet.values.display import counted, dollars

_LIBRARY_OF = {"local": "xllamacpp", "vertex": "google-auth", "bedrock": "botocore"}


async def examine_model(
    name: str, max_tokens: int, timeout: float, say: Callable[[str], None]
) -> Report:
    report, name = Report(), name.strip()
    provider, _, short_name = split_level(name)[0].partition("/")
    report.facts = {"model": name, "wire": None, "address": None, "tokens": 0, "cost": 0}
    if library := _LIBRARY_OF.get(provider):
        report.versions[library] = version_of(library)
    try:
        model = resolve_model(name)
        say(safe(_forecast(Usage(provider, short_name, most_tokens(max_tokens)))))
        report.facts |= await _prepare(model)
    except ModelError as error:
        report.findings["settings"] = Finding("failed", str(error), "setup", "settings")
        return report
    sender = Sender(model, max_tokens, timeout)
    with _warnings_to(report.notes):
        async for check, finding in Trials(sender).run():
            report.findings[check] = finding
            if finding.result != "skipped":
                say(f"{check}: {finding.result}")
    report.notes += [f"A request was tried again after: {e}" for e in dict.fromkeys(sender.retried)]
    costs = list(map(cost_of, sender.used))
    tokens = sum((usage.tokens for usage in sender.used), Tokens()).total
    cost = None if None in costs else sum(filter(None, costs))
    report.facts |= {"tokens": tokens, "cost": cost}
    if sender.used:
        say(f"It used {counted(tokens, 'token')}. Cost: {dollars(cost)}.")
    return report


def _forecast(most: Usage) -> str:
    cost = cost_of(most)
    price = "Its price is not known." if cost is None else f"That would cost {dollars(cost)}."
    return (
        f"This sends up to {MOST_REQUESTS} requests to {most.provider}/{most.model}, and retries "
        f"any that fail. They take about {most.tokens.prompt:,} tokens in, and at most "
        f"{most.tokens.completion:,} out. {price}"
    )


async def _prepare(model: Model) -> dict[str, str]:
    """Say where the model is. An embedded one is loaded first, so that no check waits for that."""
    if prepare := getattr(model, "prepare", None):
        await prepare()
        return {"wire": "embedded"}
    endpoint = find_endpoint(*find_provider(model.name))
    return {"wire": endpoint.provider.wire, "address": endpoint.address}


@contextmanager
def _warnings_to(notes: list[str]) -> Iterator[None]:
    """Rabbet warns when it changes a request to suit a model, which a bug report should show."""

    class Collect(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            notes.append(record.getMessage())

    logger, handler = logging.getLogger("rabbet"), Collect(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
