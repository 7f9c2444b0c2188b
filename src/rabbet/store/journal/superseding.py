"""Closing an unfinished run because a new turn has come in its conversation."""

import time

from rabbet.agent.turn import Turn
from rabbet.durable.calls import not_approved
from rabbet.durable.facts import OVER, Answered, Decided, Ended, Superseded, ToolEnded, Wait
from rabbet.durable.journal import Fact
from rabbet.durable.keys import VisitKey
from rabbet.durable.waits import approval_id, left_in_doubt
from rabbet.events import Failure
from rabbet.store.backends.database import Connection
from rabbet.store.journal import entries, leases, summary, waits

DENIAL = "The user sent a new message instead of approving it."
SUPERSEDED = Failure("stopped", "a new message came in its conversation")


def is_going(db: Connection, run: str) -> bool:
    """Whether a live process, or Temporal, is driving the run."""
    db.lock([run])
    for status, remote in db.execute("SELECT status, remote FROM runs WHERE run = ?", (run,)):
        return status == "running" if remote else leases.live_holder(db, run) is not None
    return False


def supersede(db: Connection, run: str, key: str) -> Turn | None:
    """Deny the run's approvals and end it for good. Gives its turn, unless the run was done."""
    if not entries.has(db, run) or (status := summary.load(db, run).status) == "done":
        return None
    turn = Turn(entry.fact for entry in entries.read_keys(db, run, [key]))
    facts: list[Fact] = []
    error = SUPERSEDED
    for each in waits.open_waits(db, run):
        if each.wait.kind == "doubt":
            error = Failure(error.kind, f"{error.message}. {left_in_doubt(each.wait)}")
        if each.wait.kind == "approval":
            facts += [Answered(each.key, each.wait.id, DENIAL), *_deny(run, key, turn, each.wait)]
    facts.append(Superseded(""))
    if status not in OVER:
        facts.append(Ended("", "stopped", error=error))
    lease = leases.take(db, run)
    entries.append(db, run, entries.encode(time.time(), facts), lease)
    leases.drop(db, lease)
    return turn


def _deny(run: str, key: str, turn: Turn, wait: Wait) -> list[Fact]:
    """End the turn's call that waits for this approval, or in which a delegate's call does."""
    for index in turn.latest.unended if turn.latest else ():
        own = approval_id(f"{run}:{VisitKey.parse(key).in_call(len(turn.exchanges), index + 1)}")
        if wait.id == own or wait.id.startswith((f"{own}>", f"{own}+")):
            told = not_approved(wait.tool or "", DENIAL)
            ended = ToolEnded(key, index, told, is_error=True, needs_approval=wait.id == own)
            turn.apply(ended)
            return [Decided(key, index, False, DENIAL), ended] if wait.id == own else [ended]
    return []
