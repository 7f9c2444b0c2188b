"""Warns of any text that is passed to a tool's date, datetime or `Decimal`, where it may fail."""

from rabbet.values.formats import DATE_FORMAT, DATETIME_FORMAT, DECIMAL_FORMAT, Format
from rabbet.values.schema_parts import DecimalSchema, Schema, alternatives, inside
from rabbet.values.types import EnumType, ListType, ObjectType, StringType, TextType, ValueType

_FORMS = {"date": DATE_FORMAT, "date-time": DATETIME_FORMAT}
_TYPES = {DATE_FORMAT: "date", DATETIME_FORMAT: "datetime", DECIMAL_FORMAT: "decimal"}


def loose_string(given: ValueType, wanted: Schema, name: str) -> str | None:
    """The warning for the argument `name`, if a string in it need not have the wanted form."""
    waiting = [(name, given, alternatives([wanted], wanted))]
    while waiting:
        at, type, options = waiting.pop()
        if isinstance(type, ListType):
            waiting.append((f"{at}[]", type.item, inside(options, 0, wanted)))
        elif isinstance(type, ObjectType):
            fields = type.fields.items()
            waiting += ((f"{at}.{n}", f.type, inside(options, n, wanted)) for n, f in fields)
        elif (form := _form_of(options)) and _may_differ(type, form):
            return (
                f"`{at}` must be {form.noun} such as {form.example}, and this node fails on any "
                f"other string; give the value the type `{_TYPES[form]}`"
            )
    return None


def _form_of(options: list[Schema]) -> Format | None:
    """None unless a string must have one of the forms."""
    strings = [each for each in options if each.get("type", "string") == "string"]
    if len(strings) == 1 and any(isinstance(each, DecimalSchema) for each in options):
        return DECIMAL_FORMAT
    forms = [_FORMS.get(each.get("format", "")) for each in strings]
    return forms[0] if forms and all(forms) else None


def _may_differ(type: ValueType, form: Format) -> bool:
    if isinstance(type, EnumType):
        try:
            list(map(form.read, type.values))
        except ValueError:
            return True
    if isinstance(type, TextType):
        return not type.json_of  # A tool's result is checked by its annotation.
    return isinstance(type, StringType) and not type.pattern
