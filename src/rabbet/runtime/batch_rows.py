"""Telling the run of a batch's row from other runs."""

import re
from contextlib import suppress

from rabbet.store import Store, UnknownRun

ROW_RUN = re.compile(r"(?P<key>[0-9a-f]{20})-(?P<count>[0-9]+)-(?P<version>[0-9a-f]{8})")
"""The id of a run that a batch started."""

REPLACED = "its row has another run now"


async def row_key(store: Store, run: str) -> str | None:
    """The key of the row that a run is for, which a rerun takes from the run that it reruns."""
    id: str | None = run
    with suppress(UnknownRun):  # The earlier run may have been erased.
        while id:
            if found := ROW_RUN.fullmatch(id):
                return found["key"]
            id = (await store.summary(id)).rerun_of
    return None
