"""Tables, arrays and database rows as plain lists and dicts, with their labels and dates.

No library is imported here. A value of one can only exist if the user has imported it.
"""

import sys
from collections.abc import Iterable
from itertools import count
from typing import Any


def is_instance(value: Any, module: str, *names: str) -> bool:
    found = (getattr(sys.modules.get(module), name, None) for name in names)
    return any(isinstance(cls, type) and isinstance(value, cls) for cls in found)


def is_gap(value: Any) -> bool:
    """Whether this is one of pandas' values for something missing."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and any(value is getattr(pandas, n, None) for n in ("NA", "NaT"))


def simplified(value: Any) -> Any:
    """The outermost level of a table, an array or a row, or else `NotImplemented`."""
    if is_instance(value, "pandas", "DataFrame"):
        return _records(value, [_column_name(each) for each in value.columns])
    if is_instance(value, "pandas", "Series"):
        return _series(value)
    if is_instance(value, "pandas", "Timestamp", "Timedelta"):
        return value.isoformat()
    if is_instance(value, "pandas", "Period", "Interval") or is_instance(value, "numpy", "dtype"):
        return str(value)
    if is_instance(value, "pandas.api.extensions", "ExtensionDtype"):
        return str(value)
    if is_instance(value, "polars", "DataFrame"):
        return value.to_dicts()
    if is_instance(value, "polars", "LazyFrame"):
        return value.collect()
    if is_instance(value, "polars", "Series"):
        return value.to_list()
    if is_instance(value, "polars", "DataType"):
        return str(value)
    if is_instance(value, "pyarrow", "Table", "RecordBatch"):
        columns = [each.to_pylist() for each in value.columns]  # Its own rows lose a repeated name.
        return [labelled(value.column_names, row) for row in zip(*columns, strict=True)]
    if is_instance(value, "pyarrow", "ChunkedArray"):
        return value.to_pylist()
    if is_instance(value, "pyarrow", "Scalar"):
        return value.as_py()
    if is_instance(value, "numpy", "ndarray", "generic"):
        return _array(value)
    if is_instance(value, "sqlite3", "Row") or is_instance(value, "asyncpg", "Record"):
        return labelled(value.keys(), value)
    if is_instance(value, "sqlalchemy.engine", "Row"):
        return labelled(value._fields, value)
    return NotImplemented


def without_noise(value: Any) -> Any:
    """Short floats widened by their digits, so that 0.1 does not become 0.10000000149011612."""
    if is_instance(value, "numpy", "ndarray", "generic") and _is_short(value.dtype):
        return value.astype(str).astype(float)
    if is_instance(value, "pandas", "Series") and _is_short(value.dtype):
        return value.astype("float32").astype(str).astype(float)
    if is_instance(value, "pandas", "DataFrame") and any(map(_is_short, value.dtypes)):
        value = value.copy()
        for at in range(value.shape[1]):
            value.isetitem(at, without_noise(value.iloc[:, at]))
    if is_instance(value, "polars", "Series") and _is_short(value.dtype):
        return value.cast(str).cast(float)
    if is_instance(value, "polars", "DataFrame") and any(map(_is_short, value.dtypes)):
        return value.with_columns([without_noise(each) for each in value.get_columns()])
    if is_instance(value, "pyarrow", "Array", "ChunkedArray") and value.type == "float32":
        return value.cast("string").cast("float64")
    if is_instance(value, "pyarrow", "Table", "RecordBatch") and "float32" in value.schema.types:
        return value.from_arrays(list(map(without_noise, value.columns)), value.column_names)
    return value


def _is_short(dtype: Any) -> bool:
    return str(dtype).lower() == "float32"


def labelled(names: Iterable[str], values: Iterable[Any]) -> dict[str, Any]:
    """A row as a dict. A name that comes twice, as after a join, is numbered."""
    row: dict[str, Any] = {}
    for name, value in zip(names, values, strict=True):
        if name in row:
            name = next(free for number in count(2) if (free := f"{name}_{number}") not in row)
        row[name] = value
    return row


def _column_name(label: Any) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return ".".join(
        each.isoformat() if hasattr(each, "isoformat") else str(each)
        for each in parts
        if not (isinstance(each, str) and not each)
    )


def _only_counts(index: Any) -> bool:
    """Whether an index only numbers the rows from 0, and so says nothing."""
    is_range = index.name is None and is_instance(index, "pandas", "RangeIndex")
    return is_range and range(index.start, index.stop, index.step) == range(len(index))


def _records(frame: Any, names: list[str]) -> list[dict[str, Any]]:
    # Column by column, since a row of mixed numbers would turn its integers into floats.
    columns = [frame.iloc[:, at].tolist() for at in range(len(names))]
    if not _only_counts(index := frame.index):
        levels = ["index" if each is None else _column_name(each) for each in index.names]
        columns = [index.get_level_values(at).tolist() for at in range(len(levels))] + columns
        names = levels + names
    return [labelled(names, row) for row in zip(*columns, strict=True)]


def _series(series: Any) -> Any:
    index = series.index
    if _only_counts(index):
        return series.tolist()
    if index.nlevels == 1 and index.is_unique and not index.hasnans:
        keys = list(map(_column_name, index.tolist()))
        if len(set(keys)) == len(keys):
            return dict(zip(keys, series.tolist(), strict=True))
    return _records(series.to_frame(), ["value" if series.name is None else str(series.name)])


def _array(value: Any) -> Any:
    kind, names = value.dtype.kind, value.dtype.names
    if names:
        return list(value) if value.ndim else {name: value[name] for name in names}
    if kind in "mM":
        # `tolist` gives dates and durations, but bare integers if they are in nanoseconds.
        if value.ndim:
            return list(value)
        return str(value) if isinstance(plain := value.tolist(), int) else plain
    plain = value.tolist()
    return float(value) if type(plain) is type(value) and kind == "f" else plain  # A long double.
