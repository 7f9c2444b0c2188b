"""One schedule: a random program, taken to its end by a person while things go wrong around it.

Each command (`run`, `answer`, `resume`, `stop`) is a process of its own. The first few meet with
faults. After those the run is left in peace, and must come to an end.
"""

import random
from functools import partial

import rabbet
from rabbet.store import UnknownRun
from tests.simulation import invariants, served
from tests.simulation.ledger import Ledger
from tests.simulation.machine import Hang, Machine
from tests.simulation.model import LARGEST_BILL, BillingModel
from tests.simulation.person import Person
from tests.simulation.plans import Plan
from tests.simulation.programs import KINDS
from tests.simulation.storage import Storage
from tests.simulation.views import read_views
from tests.simulation.world import TIME_LIMIT, World

MOST_COMMANDS = 80
HOUR = 3600
_EPOCH = 500_000 * HOUR
_LEASE_OVER = 31


class Schedule:
    def __init__(self, seed, project, store):
        self.seed, self.run_id = seed, f"seed-{seed}."
        self.kind = list(KINDS)[seed % len(KINDS)]
        self.ledger = Ledger()
        self._rng = rng = random.Random(seed)
        self._project, self._store = project, store
        self._plan = Plan(random.Random(f"{seed}/plan"))
        self._person = Person(seed, self.ledger)
        # Each run starts in an hour of its own, so that the overview can be asked about it alone.
        self._began = _EPOCH + seed % 100_000 * HOUR
        self._machine = Machine(rng, float(self._began))
        self._storage = Storage(self._machine, rng, self.ledger, store, self.run_id)
        self._trouble = rng.choice((0, 0.15, 0.4))
        self._has_approver = rng.random() < 0.3
        self._resumes_left = rng.randint(0, 3)
        self._timeout = rng.choice((None, None, TIME_LIMIT / 2, TIME_LIMIT * 2))
        self._budget = rng.choice((None,) * 7 + (LARGEST_BILL,))
        self.is_served = rng.random() < 0.25
        """Whether a `Runtime` starts, answers and takes up the run."""

    def play(self):
        """Raises `AssertionError` if something that must always hold did not."""
        self._program, self._input = KINDS[self.kind](self._plan, self._project)
        with self._machine.installed(), self._storage.installed():
            try:
                self._take_to_the_end()
                views = self._look(read_views(self._store, self.run_id, self._began, HOUR))
                self._note_kept_leases()
                self._storage.note_unheard_errors()
            finally:
                self._shut_down()
        assert not self._machine.errors, f"a callback raised {self._machine.errors[0]!r}"
        invariants.check_simulated(self.ledger, self._plan, views)

    def _take_to_the_end(self):
        faults_left = self._rng.randint(1, 6)
        for _ in range(MOST_COMMANDS):
            if not self._start_next_command():
                return
            while faults_left and self._rng.random() < 0.7:
                self._run_to_some_moment()
                if not (working := self._machine.working()):
                    break
                faults_left -= 1
                self._rng.choice(_FAULTS)(self, self._rng.choice(working))
            self._machine.finish()
            if not faults_left:
                self._trouble /= 2
        last = self.ledger.lines[-1]
        raise Hang(f"6: the run has not ended after {MOST_COMMANDS} commands: {last}")

    def _run_to_some_moment(self):
        """Half of the faults come just as a reply or a result does, when most can be lost."""
        machine, rng = self._machine, self._rng
        machine.run(ticks=int(rng.expovariate(1 / 50)))
        if rng.random() < 0.5:
            arrivals = self.ledger.arrivals
            machine.run(until=lambda: self.ledger.arrivals > arrivals)
            machine.run(ticks=rng.randint(0, 4))

    def _note_kept_leases(self):
        for process in self._storage.renewed.values():
            if not process.is_killed:
                self.ledger.add("kept lease", process.name)

    def _shut_down(self):
        lines = len(self.ledger.lines)
        self._storage.close()
        self._machine.shut_down()
        del self.ledger.lines[lines:]

    # The person's commands

    def _start_next_command(self):
        """Does what a person would, on seeing how the run stands. False if that is nothing."""
        self._machine.let_pass(_LEASE_OVER)  # A holder whose store failed may have left its lease.
        status, waits = self._look(self._standing())
        if status in ("failed", "stopped"):
            self._resumes_left -= 1
        if status == "done" or (status in ("failed", "stopped") and self._resumes_left < 0):
            return False
        if status is None:
            self._run()
        elif open_waits := [wait for wait in waits if wait.kind != "timer"]:
            self._answer(self._rng.choice(open_waits))
        else:
            if status == "waiting" and waits:
                self._machine.let_pass(min(wait.deadline for wait in waits) - self._machine.now)
            is_due = status in ("waiting", "interrupted")
            self._serve() if self.is_served and is_due else self._resume()
        return True

    async def _standing(self):
        try:
            status = (await self._store.summary(self.run_id)).status
        except UnknownRun:
            return None, []
        return status, [each.wait for each in await self._store.waits(self.run_id, timers=True)]

    def _look(self, work):
        return self._machine.run_alone(work)

    def _run(self):
        def command(options):
            more = {"ask": "park", "timeout": self._timeout, "max_tokens": self._budget}
            if self.is_served:
                return served.start(self._program, self._input, self.run_id, more, options)
            return self._program.run(self._input, run_id=self.run_id, **more, **options)

        self._start("run", command)

    def _resume(self):
        def command(options):
            budget = {"max_tokens": 1000 * LARGEST_BILL} if self._budget else {}
            return rabbet.resume(self.run_id, **budget, **self._again(options))

        self._start("resume", command)

    def _serve(self):
        self._start("serve", partial(served.take_up, self._program, self.run_id))

    def _answer(self, wait):
        said = self._person.answer(wait)
        races_a_stop = self._rng.random() < 0.08
        if races_a_stop:
            self._stop()
            self._machine.run(ticks=self._rng.choice((0, 0, 5, 10, 20)))
            self.ledger.add("fault", "person", what="stop racing an answer")

        def command(options):
            if self.is_served:
                return served.answer(self._program, self.run_id, said, options)
            return rabbet.answer(self.run_id, **said, **self._again(options))

        self._start("answer", command)

    def _stop(self):
        self._start("stop", lambda options: rabbet.stop(self.run_id, store=options["store"]))

    def _again(self, options):
        return options if self.kind == "flow" else options | {"program": self._program}

    def _start(self, verb, command):
        name = f"{verb}-{len(self._machine.processes)}"
        world = World(self._plan, self.ledger, self._rng, name, self._trouble)
        options = {"store": self._store.place, "deps": world, "model": BillingModel(world)}
        if self._has_approver and self._rng.random() < 0.8:
            options["approver"] = self._person.approver(world)
        self._machine.start(name, _reporting(world, lambda: command(options)))

    # The faults

    def _note(self, process, what):
        self.ledger.add("fault", process.name, what=what)

    def _kill(self, process):
        self._note(process, "kill")
        process.is_killed = True

    def _cancel(self, process):
        self._note(process, "cancellation")
        # An anyio scope cancels again at every `await`, clean-up included.
        for _ in range(self._rng.choice((1, 1, 2, 30))):
            process.main.cancel()
            self._machine.run(ticks=self._rng.randint(1, 4))

    def _stall(self, process):
        """Its event loop is blocked for so long that time limits pass, wherever it has got to."""
        self._note(process, "stall")
        process.is_suspended = True
        self._machine.let_pass(self._rng.choice((0.6, 1.1, 2.1)) * TIME_LIMIT)
        process.is_suspended = False

    def _suspend(self, process):
        """It wakes when its lease has run out, and another process may have the run."""
        self._note(process, "suspension")
        process.is_suspended = True
        self._machine.let_pass(_LEASE_OVER)
        self._start_a_rival()
        self._machine.run(ticks=self._rng.randint(0, 150))
        process.is_suspended = False

    def _expire_lease(self, process):
        """The holder goes on running, with no pause in which it could notice."""
        self._note(process, "lease expiry")
        self._storage.expire_lease()
        self._start_a_rival()

    def _start_a_rival(self):
        go_on = self._serve if self.is_served else self._resume
        self._rng.choice((go_on, go_on, self._run, self._stop))()

    def _break_store(self, process):
        failures = self._rng.choice((["before"], ["before"], ["after"], ["before"] * 1000))
        self._storage.failures[process].extend(failures)

    def _stop_in_mid_run(self, process):
        self._note(process, "stop racing an answer" if "answer" in process.name else "stop")
        self._stop()

    def _answer_in_mid_run(self, process):
        _, waits = self._look(self._standing())
        if open_waits := [wait for wait in waits if wait.kind != "timer"]:
            self._note(process, "answer to a run that is going")
            self._answer(self._rng.choice(open_waits))


_FAULTS = (
    *(Schedule._kill, Schedule._break_store, Schedule._stop_in_mid_run) * 2,
    *(Schedule._cancel, Schedule._stall) * 2,
    Schedule._suspend,
    Schedule._expire_lease,
    Schedule._answer_in_mid_run,
)


async def _reporting(world, command):
    """Note how a command ends. `check_commands_end_well` judges that."""
    world.note("began")
    try:
        run = await command()
    except BaseException as error:
        classes = [each.__name__ for each in type(error).__mro__]
        world.note("raised", classes=classes, text=str(error))
    else:
        is_run = isinstance(run, rabbet.Run)
        world.note("ended", **(invariants.described(run) if is_run else {}))
