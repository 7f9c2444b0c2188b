"""Choosing how a flow takes its tools' results. See `Reading`."""

from collections.abc import Collection

from rabbet.flow.read import FlowFile
from rabbet.flow.snapshot import Reading, Signature

_IN_ORDER: tuple[Reading, ...] = ("plain", "exact", "files")


def readings_to_try(file: FlowFile, tools: Collection[Signature]) -> list[Reading]:
    """The first under which the flow has no fault is its own.

    A flow that uses the richer types itself starts further on. A reading that gives every tool the
    same type as the one before it is left out.
    """
    has_values = any(node.kind_key == "value" for node in file.drafts)
    first, *others = _IN_ORDER[max(_IN_ORDER.index(file.reading), has_values) :]
    readings = [first]
    for reading in others:
        if any(tool.result(reading) != tool.result(readings[-1]) for tool in tools):
            readings.append(reading)
    return readings
