from collections.abc import Mapping
from typing import Any


class ConditionFailed(Exception):
    """It read a failed node's output or an absent field."""


class Condition:
    source: str

    def holds(self, names: Mapping[str, Any]) -> bool:
        raise NotImplementedError
