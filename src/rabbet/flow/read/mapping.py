"""Reads a YAML mapping against a table of the keys that it may have."""

from collections.abc import Collection, Mapping
from typing import Any

from rabbet.flow.conditions.address_hints import listed
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.faults import Place
from rabbet.flow.read.forms import Form, WrongForm
from rabbet.flow.read.report import Report
from rabbet.flow.read.yaml_value import Written
from rabbet.values import InvalidType
from rabbet.values.wording import came

_COMMON_SYNONYMS = {
    "nodes": ("steps",),
    "description": ("desc",),
    "id": ("di", "name"),
    "do": ("od", "body", "nodes", "steps", "then"),
    "when": ("if", "condition"),
    "default": ("else", "otherwise"),
    "max": ("limit", "iterations", "max-iterations", "max-items"),
    "among": ("agents",),
}
"""Words that people write for a required key, and that a spelling guess would not find."""


class MappingReader:
    """Holds the values read from one mapping, and reports faults at its keys.

    A key that is misspelt or has a bad value counts as present (`key in reader`) but has no value.
    So one mistake gives one fault: the key is not reported as missing, and nothing relies on it.

    Args:
        report: Where the faults go.
        written: The mapping.
        owner: The address of the node that the mapping belongs to.
        at: The key whose value this mapping is, if it is nested in another.
    """

    def __init__(self, report: Report, written: Written, owner: str = "", at: str = "") -> None:
        self.report = report
        self.written = written
        self._owner = owner
        self._at = at
        self._values: dict[str, Any] = {}
        self._misspelt: set[str] = set()

    def __contains__(self, key: str) -> bool:
        return key in self.written.keys or key in self._misspelt

    def get(self, key: str, default: Any = None) -> Any:
        return self._values.get(key, default)

    def needed(self, key: str, placeholder: Any = None) -> Any:
        """The value of a required key that a run cannot do without."""
        if key not in self._values:
            self.cannot_build(key)
        return self.get(key, placeholder)

    def is_faulty(self, key: str) -> bool:
        """Whether the key is present but has no usable value."""
        return key in self and key not in self._values

    def at(self, key: str) -> str:
        """The key as `Fault.at` names it."""
        return ".".join(filter(None, (self._owner, self._at or key)))

    def place(self, key: str) -> Place:
        """Where the key's value is written, or where the mapping starts if the key is absent."""
        where = self.written.entry(key) if key in self.written.keys else self.written
        return self.report.place(where, self.at(key))

    def fault(self, code: str, key: str, message: str, where: Written | None = None) -> None:
        """Call `Report.add` for this key. The fault points at `where`, or else at the key."""
        where = where or self.written.keys.get(key, self.written)
        self.report.add(code, where, self.at(key), message)

    def cannot_build(self, key: str) -> None:
        """Call `Report.cannot_build` for this key."""
        self.report.cannot_build(self.written.keys.get(key, self.written), self.at(key))

    def read(self, forms: Mapping[str, Form]) -> None:
        """Read the value of each key that has a form. Other keys are ignored."""
        for key, written in self.written.value.items():
            if key in forms:
                self._values[key] = self.read_value(key, forms[key], written)
                if self._values[key] is None:
                    del self._values[key]

    def read_value(self, key: str, form: Form, written: Written) -> Any:
        """Read the key's value, or a part of it, with `form`. After a fault, return None."""
        whole = written is self.written.value[key]
        try:
            return form(written)
        except WrongForm as wrong:
            is_value = whole and wrong.written is written
            where = self.written.entry(key) if is_value else wrong.written
            value = wrong.written.value
            got = "nothing" if value is None else came(value).replace("an object", "a mapping")
            what = f"`{key}`" if is_value else f"this part of `{key}`"
            self.fault("key-type", key, f"{what} is {got}; write {wrong.wanted}", where)
            if self.report.is_saved and wrong.written is written and wrong.usable is not None:
                return wrong.usable
        except InvalidType as invalid:
            for number, (path, message) in enumerate(invalid.problems, 1):
                is_deep = invalid.too_deep and number == len(invalid.problems)
                where = written.inside(path) if path or not whole else self.written.entry(key)
                self.fault("too-large" if is_deep else "schema-invalid", key, message, where)
        self.cannot_build(key)
        return None

    def unknown_keys(self, known: Collection[str], what: str) -> dict[str, str]:
        """A message for each key that is not `known`. `what` names the mapping, as in "a flow"."""
        return {key: self._about(key, known, what) for key in self.written.keys if key not in known}

    def _about(self, key: str, known: Collection[str], what: str) -> str:
        absent = [each for each in known if each not in self]
        meant = next((each for each in absent if key in _COMMON_SYNONYMS.get(each, ())), None)
        if meant := meant or self.report.guess(key, absent):
            self._misspelt.add(meant)
        cure = f"did you mean `{meant}`?" if meant else f"remove it, or use {listed(list(known))}"
        return f"{what} has no key {quoted(key)}; {cure}"

    def require(self, examples: Mapping[str, str], what: str) -> None:
        """Report each required key that is missing. `examples` has a sample value for each."""
        for key, example in examples.items():
            if key not in self:
                self.fault("missing-key", key, f"{what} needs `{key}`; add `{key}: {example}`")

    def refuse_misspelt(self) -> None:
        """Refuse even a saved file if an unknown key looks like one that a run would obey."""
        for key in self._misspelt:
            self.cannot_build(key)

    def read_closed(
        self, forms: Mapping[str, Form], required: Mapping[str, str], what: str
    ) -> None:
        """Read a mapping that may have no other keys. `required` has an example for each."""
        for key, message in self.unknown_keys(forms, what).items():
            self.fault("unknown-key", key, message)
        self.refuse_misspelt()
        self.require(required, what)
        self.read(forms)

    def nested(self, key: str, written: Written) -> "MappingReader":
        """A reader for a mapping inside the key's value."""
        return MappingReader(self.report, written, self._owner, key)
