"""A machine whose processes share one thread and a made-up clock, so that a seed decides all.

Each process is an event loop. The machine runs one callback at a time, of a process that it picks
at random, and moves the clock on when none has anything to do. So a process can be killed or
suspended between any two callbacks, and a wait of 30 seconds takes no time.
"""

import asyncio
import heapq
import itertools
import sys
import time
from collections import deque
from contextlib import contextmanager
from unittest.mock import patch

from rabbet.tools import threads

TICK = 1e-6
"""The seconds that a callback takes."""


class Hang(AssertionError):
    pass


class _Task(asyncio.Task):
    """asyncio keeps tasks in sets. Hashed by address, they would come out in any order."""

    def __init__(self, work, loop, **options):
        self._number = next(loop.numbers)
        super().__init__(work, loop=loop, **options)

    def __hash__(self):
        return self._number


class Process(asyncio.AbstractEventLoop):
    """It lives on after `main` has ended, as a server does after a request."""

    def __init__(self, machine, name, work):
        self.name = name
        self.numbers = itertools.count()
        self.is_killed = self.is_suspended = False
        self.ready, self.timers, self.tasks = deque(), [], {}
        self._machine = machine
        self.main = self.create_task(work)

    @property
    def is_working(self):
        return not (self.is_killed or self.main.done())

    def step(self):
        asyncio._set_running_loop(self)
        try:
            if not (handle := self.ready.popleft()).cancelled():
                handle._run()
        finally:
            asyncio._set_running_loop(None)

    def next_timer(self):
        while self.timers and self.timers[0][2].cancelled():
            heapq.heappop(self.timers)
        return self.timers[0][0] if self.timers else float("inf")

    # What asyncio asks of a loop

    def call_soon(self, callback, *args, context=None):
        self.ready.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    call_soon_threadsafe = call_soon

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.time() + delay, callback, *args, context=context)

    def call_at(self, when, callback, *args, context=None):
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self.timers, (when, next(self.numbers), handle))
        return handle

    def _timer_handle_cancelled(self, handle):
        pass

    def time(self):
        return self._machine.now

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        task = _Task(coro, self, **options)
        self.tasks[task] = None  # Collecting a killed one would run its `finally` blocks.
        return task

    def is_running(self):
        return True

    def is_closed(self):
        return False

    def get_debug(self):
        return False

    def call_exception_handler(self, context):
        if "handle" in context:
            self._machine.errors.append(context["exception"])


class Machine:
    def __init__(self, rng, now):
        self.now = now
        self.processes: list[Process] = []
        self.errors: list[BaseException] = []
        """What callbacks raised, which a real event loop would only log."""
        self._rng = rng
        self._lively: list[Process] = []

    @contextmanager
    def installed(self):
        """Inside the block, the clock is the machine's, and blocking functions get no thread."""
        with (
            patch.object(time, "time", lambda: self.now),
            patch.object(time, "monotonic", lambda: self.now),
            patch.object(threads._pool, "submit", self._call_without_a_thread),
        ):
            yield

    def _call_without_a_thread(self, job):
        function, future = job

        def call():
            if not future.cancelled():
                try:
                    future.set_result((function(), None))
                except BaseException as error:
                    future.set_result((None, error))

        future.get_loop().call_later(self._rng.random() / 1000, call)

    def start(self, name, work):
        self.processes.append(process := Process(self, name, work))
        self._lively.append(process)
        return process

    def working(self):
        return [process for process in self._lively if process.is_working]

    def run(self, *, ticks=sys.maxsize, seconds=120, until=lambda: False):
        """Run until no process has anything left to do, or a limit is reached."""
        end = self.now + seconds
        awake = [each for each in self._lively if not (each.is_killed or each.is_suspended)]
        while ticks > 0 and not until():
            for process in awake:
                while process.timers and process.timers[0][0] <= self.now:
                    process.ready.append(heapq.heappop(process.timers)[2])
            if ready := [process for process in awake if process.ready]:
                (ready[0] if len(ready) == 1 else self._rng.choice(ready)).step()
                self.now += TICK
                ticks -= 1
            elif (due := min(map(Process.next_timer, awake), default=end + 1)) <= end:
                self.now = due
            else:
                break
        self._lively = [each for each in self._lively if self._may_act(each)]

    def _may_act(self, process):
        has_work = process.ready or process.timers or process.is_working
        return has_work and not process.is_killed

    def run_alone(self, work):
        """Give the result of `work`, which runs while every other process stands still."""
        others, self._lively = self._lively, []
        process = self.start("observer", work)
        self.run()
        self._lively = others
        return process.main.result()

    def let_pass(self, seconds):
        end = self.now + seconds
        self.run(seconds=seconds)
        self.now = max(self.now, end)

    def finish(self):
        """Run until every process has ended."""
        self.run(ticks=200_000)
        if working := self.working():
            raise Hang(f"6: {working[0].name} hangs")

    def shut_down(self):
        """Unwind what is left of the processes now, and not in the middle of another schedule."""
        for process in self.processes:
            for _ in range(20):
                if not (tasks := [task for task in process.tasks if not task.done()]):
                    break
                for task in tasks:
                    task.cancel()
                for _ in range(10_000):
                    if process.ready:
                        process.step()
                    else:
                        break
