"""Playing many schedules, and counting what happened in them."""

import logging
import os
import tempfile
from collections import Counter
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

from rabbet.store import open_store
from tests.simulation import invariants, programs
from tests.simulation.schedule import Schedule
from tests.simulation.shortcuts import parsing_once
from tests.support.project import Project

_PER_STORE = 500


class Campaign:
    def __init__(self):
        self.counts = {name: Counter() for name in ("programs", "faults", "answers", "endings")}
        self.failures: dict[int, Exception] = {}

    def play(self, seeds):
        """Yields each schedule once it has been played."""
        for start in range(0, len(seeds), _PER_STORE):
            with _scratch() as (project, store):
                for seed in seeds[start : start + _PER_STORE]:
                    schedule = Schedule(seed, project, store)
                    try:
                        schedule.play()
                    except Exception as error:
                        self.failures[seed] = error
                    self._count(schedule)
                    yield schedule

    def _count(self, schedule):
        ledger, counts = schedule.ledger, self.counts
        counts["faults"].update(line.data["what"] for line in ledger.of("fault"))
        counts["programs"][schedule.kind + (" in a Runtime" if schedule.is_served else "")] += 1
        counts["faults"].update("lost lease" for _ in invariants.deposed(ledger))
        for line in ledger.of("decision", "ruling"):
            about = "approval" if line.kind == "decision" else "doubt"
            counts["answers"][f"{about}: {line.data['what']}"] += 1
        endings = [line.data for line in ledger.of("wrote") if line.data["fact"] == "ended"]
        kinds = [ending.get("error", {}).get("kind") for ending in endings]
        counts["faults"].update("budget spent" for kind in kinds if kind == "budget")
        counts["endings"].update(ending["status"] for ending in endings[-1:])

    def report(self):
        lines = []
        for name, counts in self.counts.items():
            lines += [name.capitalize(), *(f"{n:9,}  {what}" for what, n in sorted(counts.items()))]
        return "\n".join(lines)


def explain(seed, error):
    replay = f"make simulate SEEDS={seed}"
    return f"Seed {seed} failed: {error or repr(error)}\n  To replay it alone: {replay}"


@contextmanager
def _scratch():
    """A project and a store, apart from the developer's own."""
    with tempfile.TemporaryDirectory(prefix="rabbet-simulation-") as folder:
        programs.prepare(project := Project(Path(folder, "project")))
        store = open_store(Path(folder, "runs.db"))
        # The simulated kills lose nothing that was committed, so waiting for the disk adds nothing.
        store.writer.use(lambda db: db.execute("PRAGMA synchronous = OFF"))
        kept = {name: value for name, value in os.environ.items() if not name.startswith("RABBET_")}
        environment = kept | {"XDG_CONFIG_HOME": folder}
        try:
            with (
                chdir(project.path),
                patch.dict(os.environ, environment, clear=True),
                parsing_once(),
                # A `Runtime` logs each run that a fault keeps it from taking up.
                patch.object(logging.getLogger("rabbet"), "disabled", True),
            ):
                yield project, store
        finally:
            store.close()
