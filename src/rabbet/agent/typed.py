"""Making an agent's typed answer again, from what a journal holds of it."""

from contextlib import suppress
from typing import Any

from rabbet.agent.turn import Turn
from rabbet.tools import ToolError, submit_tool
from rabbet.values import Mismatch, as_json, shape_of


async def typed_output(output_type: Any, data: Any, turn: Turn | None) -> Any:
    """Raises `ValueError` if neither `data` nor the turn's accepted call fits the type."""
    if output_type is None:
        return data
    shape = shape_of(output_type)
    try:
        if turn is None or turn.accepted is None:
            return shape.accept(data)
        with suppress(ValueError):
            if as_json(value := shape.accept(data)) == data:
                return value
        # The type does not read back what it writes, so it is made again from the model's call.
        return await submit_tool(output_type).answer(turn.accepted.arguments)
    except (ToolError, Mismatch) as refusal:
        with suppress(ValueError):  # It may be from before a union's classes had tags.
            if as_json(value := shape._restore(data)) == data:
                return value
        raise ValueError(str(refusal)) from None
