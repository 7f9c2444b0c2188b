"""A database connection with its own thread, so that no event loop waits on the database.

Jobs run in the order they were submitted, even if their caller has stopped waiting. Writes that
queue up during one commit share the next transaction. The thread and the connection are created
when there is work, and closed when there has been none for a while.
"""

import asyncio
import threading
import time
from collections import defaultdict
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from msgspec import Struct

from rabbet.store.backends import pausing
from rabbet.store.backends.database import Connection, Database, Work, WriteState

T = TypeVar("T")

IDLE_SECONDS = 10
LARGEST_GROUP = 1000


class _Job(Struct):
    work: Work[Any]
    lock: str | None
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class _Unavailable(Exception):
    """The database kept failing, whatever the job. The argument is the `StoreError` to raise."""


class Channel:
    def __init__(self, database: Database, *, writes: bool) -> None:
        self._database = database
        self._writes = writes
        self._connection: Connection | None = None
        self.reset()
        pausing.register(self)

    def reset(self) -> None:
        self.busy = threading.RLock()
        self._starting = threading.Lock()
        self._queue: SimpleQueue[_Job | None] = SimpleQueue()
        self._thread: threading.Thread | None = None

    def submit(self, work: Work[T], lock: str | None = None) -> asyncio.Future[T]:
        """Queue `work` for a transaction, which may be retried, so `work` may run more than once.

        No other process's work with the same `lock` name runs at the same time.
        """
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        with self._starting:
            self._queue.put(_Job(work, lock, future))
            if self._thread is None:
                self._start()
        return future

    def transact(self, work: Work[T]) -> T:
        """Do `work` now, on the calling thread, which must not be running an event loop."""
        return self.use(self._transaction(work))

    def use(self, work: Work[T]) -> T:
        """Like `transact`, outside any transaction."""
        try:
            return self._run_with_retries(work)
        except _Unavailable as failure:
            raise failure.args[0] from failure.__cause__

    def rest(self, *, wait: bool) -> None:
        """End the thread and close the connection once the queued work is done."""
        with self._starting:
            thread = self._thread
            if thread:
                self._queue.put(None)
        if not thread:
            self.disconnect()
        elif wait:
            thread.join()

    def _start(self) -> None:
        thread = threading.Thread(target=self._serve, name="rabbet-store", daemon=True)
        thread.start()
        self._thread = thread

    def _serve(self) -> None:
        while self._serve_group():
            pass
        self.disconnect()
        with self._starting:
            self._thread = None
            if not self._queue.empty():
                with suppress(RuntimeError):  # The interpreter is exiting.
                    self._start()

    def _serve_group(self) -> bool:
        """Run the next group of jobs. Returns False when the thread should end."""
        try:
            job = self._queue.get(timeout=IDLE_SECONDS)
        except Empty:
            return False
        jobs = []
        while job:
            jobs.append(job)
            if not self._writes or len(jobs) == LARGEST_GROUP or self._queue.empty():
                break
            job = self._queue.get()
        if jobs:
            self._perform(jobs)
            _deliver(jobs)
        return job is not None

    def _perform(self, jobs: list[_Job]) -> None:
        def together(db: Connection) -> list[Any]:
            db.lock(job.lock for job in jobs if job.lock is not None)
            return [job.work(db) for job in jobs]

        try:
            for job, result in zip(
                jobs, self._run_with_retries(self._transaction(together)), strict=True
            ):
                job.result = result
        except _Unavailable as failure:
            jobs += [] if self._writes else self._take_waiting()
            for job in jobs:
                job.error = failure.args[0]
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].error = error
                return
            # One job raised, which rolled back them all. Bisect, so that only that job fails.
            self._perform(jobs[: len(jobs) // 2])
            self._perform(jobs[len(jobs) // 2 :])

    def _take_waiting(self) -> list[_Job]:
        """Reads that queued during an outage fail with it. Otherwise each would wait anew."""
        waiting = [self._queue.get() for _ in range(self._queue.qsize())]
        if any(job is None for job in waiting):
            self._queue.put(None)
        return [job for job in waiting if job]

    def _transaction(self, work: Work[T]) -> Work[T]:
        state = WriteState()
        return lambda db: db.write(work, state) if self._writes else db.read(work)

    def _run_with_retries(self, work: Work[T]) -> T:
        retries = 0
        with pausing.delaying_ctrl_z(), self.busy:
            while True:
                try:
                    self._connection = self._connection or self._database.connect()
                    return work(self._connection)
                except self._database.errors as error:
                    self.disconnect()
                    if not self._database.is_transient(error):
                        raise self._database.explain(error) from error
                    if retries == len(self._database.pauses):
                        raise _Unavailable(self._database.explain(error)) from error
                time.sleep(self._database.pauses[retries])
                retries += 1

    def disconnect(self) -> None:
        with pausing.delaying_ctrl_z(), self.busy:
            connection, self._connection = self._connection, None
            if connection:
                with suppress(*self._database.errors):
                    connection.close()


def _deliver(jobs: list[_Job]) -> None:
    by_loop: defaultdict[asyncio.AbstractEventLoop, list[_Job]] = defaultdict(list)
    for job in jobs:
        by_loop[job.future.get_loop()].append(job)
    for loop, theirs in by_loop.items():
        with suppress(RuntimeError):  # The loop has closed, and nobody waits.
            loop.call_soon_threadsafe(_settle, theirs)


def _settle(jobs: list[_Job]) -> None:
    for job in jobs:
        if job.future.cancelled():
            continue
        if job.error:
            job.future.set_exception(job.error)
        else:
            job.future.set_result(job.result)
