"""One connection and the thread that works it, so that no event loop waits on a database.

Work is done in the order given, whether or not its caller still waits for it. Writes that queue
up during one commit share the next. The thread and the connection come and go with the work.
"""

import asyncio
import os
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from msgspec import Struct

from rabbet.store.backends.database import Connection, Database, Tries, Work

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
    """The database itself failed, through no fault of the work; the cause says how."""


class Channel:
    def __init__(self, database: Database, *, writes: bool) -> None:
        self._database = database
        self._writes = writes
        self._connection: Connection | None = None
        self._reset()
        _channels.add(self)

    def _reset(self) -> None:
        self._busy = threading.RLock()
        self._starting = threading.Lock()
        self._queue: SimpleQueue[_Job | None] = SimpleQueue()
        self._thread: threading.Thread | None = None

    def submit(self, work: Work[T], lock: str | None = None) -> asyncio.Future[T]:
        """Queue `work`, which excludes other processes' work on `lock`. It may be run again."""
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
            return self._persevere(work)
        except _Unavailable as failure:
            raise failure.args[0] from failure.__cause__

    def rest(self, *, wait: bool) -> None:
        """Give up the thread and the connection once the queued work is done."""
        with self._starting:
            thread = self._thread
            if thread:
                self._queue.put(None)
        if not thread:
            self._disconnect()
        elif wait:
            thread.join()

    def _start(self) -> None:
        thread = threading.Thread(target=self._serve, name="rabbet-store", daemon=True)
        thread.start()
        self._thread = thread

    def _serve(self) -> None:
        while self._serve_group():
            pass
        self._disconnect()
        with self._starting:
            self._thread = None
            if not self._queue.empty():
                with suppress(RuntimeError):  # The interpreter is exiting.
                    self._start()

    def _serve_group(self) -> bool:
        """Do what is queued. Gives False when it is time to rest."""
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
            for job, result in zip(jobs, self._persevere(self._transaction(together)), strict=True):
                job.result = result
        except _Unavailable as failure:
            for job in jobs:
                job.error = failure.args[0]
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].error = error
                return
            # One job was refused, which undid them all: find it, and let the others through.
            self._perform(jobs[: len(jobs) // 2])
            self._perform(jobs[len(jobs) // 2 :])

    def _transaction(self, work: Work[T]) -> Work[T]:
        tries = Tries()
        return lambda db: db.write(work, tries) if self._writes else db.read(work)

    def _persevere(self, work: Work[T]) -> T:
        tries = 0
        with self._busy:
            while True:
                try:
                    self._connection = self._connection or self._database.connect()
                    return work(self._connection)
                except self._database.errors as error:
                    self._disconnect()
                    if not self._database.may_pass(error):
                        raise self._database.explain(error) from error
                    if tries == len(self._database.pauses):
                        raise _Unavailable(self._database.explain(error)) from error
                time.sleep(self._database.pauses[tries])
                tries += 1

    def _disconnect(self) -> None:
        with self._busy:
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


_channels: weakref.WeakSet[Channel] = weakref.WeakSet()
_paused: list[Channel] = []


def _pause() -> None:
    """A connection that crosses a fork corrupts SQLite's locks and PostgreSQL's socket."""
    for channel in list(_channels):
        channel._busy.acquire()
        channel._disconnect()
        _paused.append(channel)


def _go_on(action: Callable[[Channel], None]) -> None:
    while _paused:
        action(_paused.pop())


os.register_at_fork(
    before=_pause,
    after_in_parent=lambda: _go_on(lambda channel: channel._busy.release()),
    after_in_child=lambda: _go_on(Channel._reset),
)
