"""Reads the metrics in a suite's YAML, such as `exact`, `regex: …` or `judge: { … }`."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from rabbet.evals import metrics
from rabbet.evals.files.modules import load_module
from rabbet.evals.files.spelling import as_spelled, check_digits
from rabbet.evals.metrics import Metric
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.read import Report, Written, forms
from rabbet.flow.read.forms import Form, WrongForm
from rabbet.flow.read.mapping import MappingReader
from rabbet.values import ValueType, nearest


def fraction(written: Written) -> float:
    if type(written.value) not in (int, float) or not 0 <= written.value <= 1:
        raise WrongForm(written, "a number from 0 to 1, such as `0.8`")
    return float(written.value)


def _names(written: Written) -> list[str]:
    return [each.value for each in forms.names(written)]


class _Kind(Struct, frozen=True):
    """How one metric is written in YAML.

    `options` has the form of each argument of `build`. If the metric's value is not a mapping, it
    is taken as the first option.
    """

    build: Callable[..., Metric]
    options: Mapping[str, Form]
    example: str = ""
    """An example value of the first option. It is set only if that option is required."""


_COMPARING: dict[str, Form] = {"value": Written.plain, "ignore-case": forms.flag}
_GRADED: dict[str, Form] = {"model": forms.text, "threshold": fraction}
_KINDS = {
    "exact": _Kind(metrics.exact, _COMPARING),
    "contains": _Kind(metrics.contains, _COMPARING),
    "regex": _Kind(metrics.regex, _COMPARING),
    "fields": _Kind(
        lambda names=(), **rest: metrics.fields(*names, **rest),
        {"names": _names, "ignore-case": forms.flag},
    ),
    "condition": _Kind(metrics.condition, {"source": forms.text}, "output.urgent"),
    "tools": _Kind(
        lambda called=(), **rest: metrics.tools(*called, **rest),
        {"called": _names, "never": _names, "in-order": forms.flag, "only": forms.flag},
    ),
    "max-tokens": _Kind(metrics.max_tokens, {"limit": forms.count(0)}, "2000"),
    "max-usd": _Kind(metrics.max_usd, {"limit": forms.amount}, "0.01"),
    "max-time": _Kind(metrics.max_time, {"limit": forms.duration}, "30s"),
    "judge": _Kind(metrics.judge, {"criteria": forms.text, **_GRADED}, "It is polite"),
    "semantic": _Kind(metrics.semantic, {"value": forms.text, **_GRADED}),
}
_JUNCTIONS = {"all": metrics.all_of, "any": metrics.any_of}
_A_LIST = forms.list_of(forms.anything, "a list of metrics, such as `[exact]`")


class MetricReader:
    """Builds metrics from YAML. Faults go to the report, and what has a fault is read as None."""

    def __init__(self, report: Report, folder: Path, output: ValueType | None) -> None:
        self._report = report
        self._output = output
        self._module = cache(lambda file: load_module(folder / file))
        python = {"function": forms.text, "threshold": fraction}
        self._kinds = _KINDS | {"python": _Kind(self._python, python, "checks.py:is_polite")}

    def read(self, keys: MappingReader, key: str) -> list[Metric] | None:
        if key not in keys.written.value:
            return []
        items = keys.read_value(key, _A_LIST, keys.written.value[key])
        found = [self._one(item) for item in items or ()]
        return None if items is None or None in found else list(filter(None, found))

    def _one(self, written: Written) -> Metric | None:
        if isinstance(written.value, str):
            nothing = {written.value: Written(None, written.line, written.column)}
            written = Written(nothing, written.line, written.column, keys={written.value: written})
        if not isinstance(written.value, dict) or len(written.value) != 1:
            cure = "put `- ` before each metric, and indent its options under its name"
            self._report.add("key-type", written, "metrics", f"this is not one metric; {cure}")
            return None
        [name] = written.value
        keys = MappingReader(self._report, written, "metrics")
        try:
            return self._named(keys, name)
        except ValueError as error:
            keys.fault("metric-invalid", name, str(error))
            return None

    def _named(self, keys: MappingReader, name: str) -> Metric | None:
        if name == "not":
            part = self._one(keys.written.value[name])
            return part and ~part
        if name in _JUNCTIONS:
            parts = self.read(keys, name)
            return None if parts is None else _JUNCTIONS[name](*parts)
        if name not in self._kinds:
            known = [*self._kinds, *_JUNCTIONS, "not"]
            meant = nearest(name, known)
            cure = f"did you mean `{meant}`?" if meant else f"use one of {', '.join(known)}"
            keys.fault("unknown-metric", name, f"there is no metric {quoted(name)}; {cure}")
            return None
        faults = len(self._report.faults)
        options = self._options(keys, name, self._kinds[name])
        if len(self._report.faults) > faults:
            return None
        if name in ("contains", "exact") and "value" in options:
            given = keys.written.value[name]
            given = given.value["value"] if isinstance(given.value, dict) else given
            if name == "exact":
                check_digits(given, self._report.lines)
            else:
                options["value"] = as_spelled(given, self._report.lines)
        metric = self._kinds[name].build(**{k.replace("-", "_"): v for k, v in options.items()})
        if problems := "; ".join(metric.problems(self._output)):
            raise ValueError(problems)
        return metric

    def _options(self, keys: MappingReader, name: str, kind: _Kind) -> dict[str, Any]:
        given, first = keys.written.value[name], next(iter(kind.options))
        if isinstance(given.value, dict):
            inner = keys.nested(name, given)
            inner.read_closed(
                kind.options, {first: kind.example} if kind.example else {}, f"`{name}`"
            )
            return {key: inner.get(key) for key in kind.options if inner.get(key) is not None}
        if given.value is not None:
            return {first: keys.read_value(name, kind.options[first], given)}
        if kind.example:
            keys.fault(
                "missing-key", name, f"`{name}` needs a value, as in `{name}: {kind.example}`"
            )
        return {}

    def _python(self, function: str, **options: float) -> Metric:
        file, _, name = function.strip().rpartition(":")
        if not file.endswith(".py"):
            raise ValueError(
                "name a file beside the suite and a function, as in `checks.py:polite`"
            )
        found = getattr(self._module(file), name, None)
        if isinstance(found, Metric):
            return found
        if not callable(found):
            raise ValueError(f"{file} has no function `{name}`; add `def {name}(trial)`")
        return metrics.function(found, **options)
