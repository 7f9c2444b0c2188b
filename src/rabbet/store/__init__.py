"""Where runs are kept: their journals, and the lists, traces and totals made from them."""

from rabbet.errors import LeaseLost, StoreError
from rabbet.store.erasing import Erased
from rabbet.store.errors import NotWaiting, RunExists, RunHeld, UnknownRun
from rabbet.store.evals import CaseRecord, EvalResult, EvalRun
from rabbet.store.journal.summary import RunSummary
from rabbet.store.journal.tally import Stats
from rabbet.store.journal.waits import OpenWait
from rabbet.store.opening import open_store
from rabbet.store.recorder import Recorder, record
from rabbet.store.store import Store
from rabbet.store.views.by_tag import TagTotal
from rabbet.store.views.overview import Overview
from rabbet.store.views.trace import Attempt, Trace, VisitTrace
from rabbet.store.views.turns import TurnTrace

__all__ = [
    "Attempt",
    "CaseRecord",
    "Erased",
    "EvalResult",
    "EvalRun",
    "LeaseLost",
    "NotWaiting",
    "OpenWait",
    "Overview",
    "Recorder",
    "RunExists",
    "RunHeld",
    "RunSummary",
    "Stats",
    "Store",
    "StoreError",
    "TagTotal",
    "Trace",
    "TurnTrace",
    "UnknownRun",
    "VisitTrace",
    "open_store",
    "record",
]
