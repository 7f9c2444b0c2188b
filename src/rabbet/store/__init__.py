"""Where runs are kept: their journals, and what lists, traces and the overview are drawn from."""

from rabbet.events.journal import LeaseLost, StoreError
from rabbet.store.errors import NotWaiting, RunHeld, UnknownRun
from rabbet.store.opening import open_store
from rabbet.store.rollups import Overview
from rabbet.store.store import Store
from rabbet.store.summary import RunSummary
from rabbet.store.tally import Stats
from rabbet.store.waits import OpenWait

__all__ = [
    "LeaseLost",
    "NotWaiting",
    "OpenWait",
    "Overview",
    "RunHeld",
    "RunSummary",
    "Stats",
    "Store",
    "StoreError",
    "UnknownRun",
    "open_store",
]
