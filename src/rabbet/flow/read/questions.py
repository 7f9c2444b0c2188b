"""Reads an `ask` node, and checks that its kind of answer, options and default agree."""

from rabbet.flow.conditions.address_hints import listed
from rabbet.flow.conditions.errors import quoted
from rabbet.flow.nodes import Option
from rabbet.flow.read import forms, grammar
from rabbet.flow.read.mapping import MappingReader
from rabbet.flow.read.yaml_value import Written

_OPTIONS = range(2, 5)


def answer_keys(keys: MappingReader) -> list[str]:
    """The node's keys that decide what kind of answer is wanted. A valid node has at most one."""
    given = (key for key in ("ask-from", "options", "confirm") if key in keys)
    return [key for key in given if keys.get(key) is not False]


def read_question(keys: MappingReader) -> tuple[Option, ...] | None:
    """Return the node's options, or None if a fault leaves the type of its answer unknown."""
    form = answer_keys(keys)
    if any(map(keys.is_faulty, form)):
        return None
    if len(form) > 1:
        first, second = sorted(form, key=lambda key: keys.written.keys[key].line)[:2]
        message = f"`{first}` and `{second}` are different forms of question; remove one"
        keys.fault("ask-form-conflict", second, message)
        return None
    if keys.get("enough") and form in ([], ["confirm"]):
        message = "`enough` adds a way out to `options` or `ask-from`; add options, or remove it"
        keys.fault("ask-form-conflict", "enough", message)
        if not keys.report.is_saved:
            return None
    options = _options(keys) if form == ["options"] else ()
    if options is not None and (default := keys.get("default")):
        _check_default(keys, default, options)
    return options


def _options(keys: MappingReader) -> tuple[Option, ...] | None:
    written: list[Written] = keys.get("options")
    if len(written) not in _OPTIONS:
        cure = "give two to four, or leave `options` out for a free answer"
        keys.fault("ask-options-count", "options", f"`options` has {len(written)}; {cure}")
        if not (keys.report.is_saved and written):
            return None
    options: dict[str, Option] = {}
    read = []
    for each in written:
        read.append(option := _option(keys, each))
        if option and option.label in options:
            message = f"{quoted(option.label)} is an option twice; remove or reword one"
            keys.fault("ask-options-duplicate", "options", message, each)
        elif option:
            options[option.label] = option
    if keys.get("enough") in options:
        message = f"{quoted(keys.get('enough'))} is an option too; give `enough` its own label"
        keys.fault("ask-options-duplicate", "enough", message)
    if None in read or (len(options) < len(read) and not keys.report.is_saved):
        return None
    return tuple(filter(None, read))


def _option(keys: MappingReader, written: Written) -> Option | None:
    if not isinstance(written.value, dict):
        label = keys.read_value("options", forms.text, written)
        return Option(label) if label else None
    option = keys.nested("options", written)
    option.read_closed(grammar.OPTION.forms, grammar.OPTION.required, "an option")
    return Option(option.get("label"), option.get("description")) if option.get("label") else None


def _check_default(keys: MappingReader, default: Written, options: tuple[Option, ...]) -> None:
    value = default.value
    if keys.get("confirm"):
        sound, cure = isinstance(value, bool), "write `true` or `false`, without quotes"
    elif options:
        labels = [*(option.label for option in options), *filter(None, [keys.get("enough")])]
        meant = keys.report.guess(value, labels) if isinstance(value, str) else None
        sound = value in labels or keys.is_faulty("enough")
        cure = f"did you mean {quoted(meant)}?" if meant else f"write one of {listed(labels)}"
    else:
        sound, cure = isinstance(value, str), "write text, in quotes if need be"
    if not sound:
        message = f"`default` is no answer to this question; {cure}"
        keys.fault("ask-default-mismatch", "default", message, keys.written.entry("default"))
