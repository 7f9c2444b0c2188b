"""What must always hold (docs/runs.md), as checks of the ledger. A message starts with its number.

`check_any` needs only what tools, models and people note, so it serves for real kills too.
"""

import json
import re
from collections import Counter, defaultdict

from tests.simulation.tools import IDEMPOTENT, NEED_APPROVAL

OVER = ("done", "failed", "stopped")
_SIGNALS = ("answered", "stop-asked")


def require(condition, message):
    if not condition:
        raise AssertionError(message)


def check_any(ledger, plan, views):
    check_at_most_once(ledger, plan)
    check_keys_stay(ledger)
    check_results_are_true(ledger, views)
    check_doubts_are_real(ledger)
    check_approvals(ledger, plan)
    check_bills_are_journalled(ledger, views)
    check_views_agree(ledger, views)
    check_nothing_is_swallowed(views)


def check_simulated(ledger, plan, views):
    check_only_the_holder_writes(ledger)
    check_starts_come_first(ledger, plan)
    check_nothing_starts_after_stop(ledger)
    check_any(ledger, plan, views)
    check_each_run_has_the_spend_so_far(ledger)
    check_holders_let_go(ledger)
    check_commands_end_well(ledger)


def described(run):
    """What the ledger keeps of a `Run`."""
    spend = run.spend
    error = run.error and run.error.message
    return {"status": run.status, "tokens": spend.tokens.total, "usd": spend.usd, "error": error}


def faults_of(ledger, *beginnings):
    """How many faults of these kinds each process met with."""
    lines = ledger.of("fault")
    return Counter(line.process for line in lines if line.data["what"].startswith(beginnings))


def deposed(ledger):
    """The processes whose lease another took while they were still at work."""
    found, holder = set(), None
    killed = set()
    for line in ledger.lines:
        if line.kind == "took lease":
            found |= {holder} - killed - {None, line.process}
            holder = line.process
        elif line.kind == "freed lease":
            holder = None
        elif line.kind in ("ended", "raised") or line.data.get("what") == "kill":
            killed.add(line.process)
    return found


def cut_off(ledger):
    """The processes that had no way to write all they knew. One store error is no such excuse."""
    outages = {process for process, count in faults_of(ledger, "store").items() if count > 1}
    return outages | set(faults_of(ledger, "kill")) | deposed(ledger)


# 1. A call that is not idempotent takes effect at most once.


def check_at_most_once(ledger, plan):
    calls, allowed = Counter(), defaultdict(set)
    for position, line in enumerate(ledger.lines):
        if line.kind == "declined":
            allowed[line.label].add(position)
        elif line.kind == "ruling" and line.data["what"] == "retry":
            allowed[line.label].add(line.data["wait"])
        elif line.kind == "call" and plan.calls[line.label].tool not in IDEMPOTENT:
            calls[line.label] += 1
            require(
                calls[line.label] <= 1 + len(allowed[line.label]),
                f"1: {line.label} was made again, with no known failure and no person's word",
            )


def check_keys_stay(ledger):
    keys, labels, declined = defaultdict(list), {}, set()
    for line in ledger.of("call", "declined"):
        key, known = line.data["key"], keys[line.label]
        if line.kind == "declined":
            declined.add(key)
        elif key not in known:
            require(set(known) <= declined, f"1: the key of {line.label} changed to {key}")
            known.append(key)
        require(labels.setdefault(key, line.label) == line.label, f"1: two calls share {key}")


def check_results_are_true(ledger, views):
    effects = {line.label for line in ledger.of("effect")}
    labels = {line.data["key"].partition(":")[2]: line.label for line in ledger.of("call")}
    for fact in views.facts:
        if fact["fact"] == "tool-ended" and (found := _receipt(fact["result"])):
            require(found in effects, f"1: {found} has a result, and never took effect")
            require(
                labels.get(fact["key"], found) == found, f"1: {fact['key']} got {found}'s result"
            )


def _receipt(result):
    found = isinstance(result, str) and re.fullmatch(r"(c\d+) took effect", result)
    return found and found[1]


def check_doubts_are_real(ledger):
    excused, known = cut_off(ledger), set()
    for line in ledger.of("returned", "ruling"):
        if line.kind == "ruling":
            require(line.label not in known, f"1: {line.label} returned, and its result was lost")
        elif line.process not in excused:
            known.add(line.label)


# 2. A tool that needs approval runs only after a yes, with the arguments that were approved.


def check_approvals(ledger, plan):
    approved = {}
    for line in ledger.of("decision", "call"):
        if line.kind == "decision":
            approved[line.label] = line.data["cents"]
        elif plan.calls[line.label].tool in NEED_APPROVAL:
            cents, allowed = line.data["cents"], approved.get(line.label)
            require(cents == allowed, f"2: {line.label} ran with {cents}; approved was {allowed}")


# 3. A reply that was paid for is journalled, and all views agree on the spend.


def _usages(facts):
    usages = (fact.get("usage") for fact in facts if fact["fact"] in ("replied", "attempt-lost"))
    return [usage for usage in usages if usage]


def _totals(facts):
    billed = [usage for usage in _usages(facts) if "billed" in usage]
    tokens = sum(usage["tokens"]["prompt"] + usage["tokens"]["completion"] for usage in billed)
    return tokens, sum(usage["billed"] for usage in billed)


def check_bills_are_journalled(ledger, views):
    kept = Counter(u["tokens"]["prompt"] for u in _usages(views.facts) if "billed" in u)
    excused = cut_off(ledger)
    lost = set()
    for line in ledger.of("bill", "request", "took lease"):
        turn = line.process, line.label
        if line.kind == "took lease":  # A `Runtime` may take the run up again, from its journal.
            lost = {each for each in lost if each[0] != line.process}
            continue
        if line.kind == "request":
            require(turn not in lost, f"3: {line.label} went on from a reply that was not kept")
            continue
        number = line.data["number"]
        times = kept.pop(number, 0)
        lost |= set() if times else {turn}
        require(times <= 1, f"3: the bill {number} is in the journal {times} times")
        require(times or line.process in excused, f"3: the bill {number} is not in the journal")
    require(not kept, f"3: the journal has bills that no model made: {list(kept)}")


def check_views_agree(ledger, views):
    tokens, usd = _totals(views.facts)
    given_up = {line.process for line in ledger.of("given up")}
    for view, spend in views.spends.items():
        require(
            spend.tokens.total == tokens and abs(spend.usd - usd) < 1e-9,
            f"3: {view} has {spend}, and the bills come to {tokens} tokens and ${usd}",
        )
        require(spend.partial or given_up <= cut_off(ledger), f"3: {view} hides a lost request")
        require(given_up or not spend.partial, f"3: {view} is partial, though all was counted")


def check_each_run_has_the_spend_so_far(ledger):
    """A `Run` that its process drove has the spend of the journal as that process left it.

    A `Runtime` may go on to follow the run in another process, and give a later ending.
    """
    facts, left, excused = [], {}, cut_off(ledger)
    for line in ledger.of("wrote", "ended"):
        if line.kind == "wrote":
            facts.append(line.data)
            if line.data["fact"] == "ended":
                left[line.process] = set()
                for totals in left.values():
                    totals.add(_totals(facts))
        elif line.data and line.process in left and line.process not in excused:
            said = line.data["tokens"], line.data["usd"]
            require(said in left[line.process], f"3: {line.process} gave the spend {said}")


# 4. Once `stop` has returned, no further call starts.


def check_nothing_starts_after_stop(ledger):
    """Only a resume undoes a stop. A process that lost its lease may not have heard of it."""
    excused, is_stopped, undone = deposed(ledger), False, set()
    stops = set()
    for line in ledger.lines:
        verb = line.process.partition("-")[0]
        if verb == "stop" and line.kind in ("began", "took lease"):
            stops.add(line.process)
            undone.discard(line.process)
        elif verb == "resume" and line.kind == "took lease":
            is_stopped, undone = False, set(stops)
        elif verb == "stop" and line.kind == "ended" and line.process not in undone:
            is_stopped = True
        elif line.kind in ("call", "request") and line.process not in excused:
            require(not is_stopped, f"4: {line.label} started after `stop` had returned")


def check_starts_come_first(ledger, plan):
    """A call's start is journalled before it is made, and a stop before that keeps it unmade."""
    stop_asked, labels, starts = False, {}, {}
    for line in ledger.of("wrote", "call"):
        fact, key = line.data.get("fact"), line.data["key"]
        if fact == "stop-asked":
            stop_asked = True
        elif fact == "ended" and line.data["status"] in OVER:
            stop_asked = False
        elif fact in ("visit-begun", "replied"):
            labels[key] = _labels_in(line.data) or labels.get(key)
        elif fact == "tool-started":
            starts[line.process, labels[key][line.data["call"]]] = stop_asked
        elif line.kind == "call" and plan.calls[line.label].tool != "look":  # It needs no start.
            is_late = starts.pop((line.process, line.label), None)
            require(is_late is not None, f"1: {line.label} was made with no start in the journal")
            require(not is_late, f"4: {line.label} was made, though a stop came before its start")


def _labels_in(fact):
    """Those of the calls that a reply asks for, or of the one call of a node or a step."""
    if args := fact.get("detail", {}).get("args"):
        return [args["label"]]
    calls = fact.get("message", {}).get("calls", ())
    return [json.loads(call["arguments"])["label"] for call in calls]


# 5. A holder that lost its lease touches nothing more. One that ends lets go.


def check_only_the_holder_writes(ledger):
    holder = None
    for line in ledger.of("took lease", "wrote", "freed lease"):
        if line.kind == "took lease":
            holder = line.process
        elif line.data.get("fact") not in _SIGNALS:
            require(line.process == holder, f"5: {line.process} {line.kind}, and had no lease")
            holder = None if line.kind == "freed lease" else holder


def check_holders_let_go(ledger):
    for line in ledger.of("kept lease"):
        require(False, f"5: {line.process} has ended, and still renews its lease")
    freed = {line.process for line in ledger.of("freed lease")}
    excused = set(faults_of(ledger, "kill", "store")) | deposed(ledger)
    for line in ledger.of("took lease"):
        require(line.process in freed | excused, f"5: {line.process} ended and kept the lease")


# 6. Users' code cannot swallow a park or a stop, nor hang a run. `Machine.finish` finds hangs.


def check_nothing_is_swallowed(views):
    for fact in views.facts:
        if fact["fact"] in ("tool-ended", "visit-done", "ended"):
            text = json.dumps([fact.get("result"), fact.get("output"), fact.get("outcome")])
            found = re.search("Waiting|Stopped|LeaseLost|the disk failed", text)
            require(not found, f"6: a signal became the outcome of {fact['key']}: {text}")


def check_commands_end_well(ledger):
    """A command raises only what it documents, and is interrupted only for a reason."""
    has_store_trouble = set(faults_of(ledger, "store")) | deposed(ledger)
    for line in ledger.of("raised"):
        expected = {"Refused", "RunHeld", "UnknownRun"}
        expected |= {"StoreError"} if line.process in has_store_trouble else set()
        expected |= {"CancelledError"} if line.process in faults_of(ledger, "cancel") else set()
        classes = line.data["classes"]
        is_expected = expected & set(classes) and "Diverged" not in classes
        require(is_expected, f"6: {line.process} raised {classes[0]}: {line.data['text']}")
