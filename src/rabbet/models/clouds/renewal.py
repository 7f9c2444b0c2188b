"""Keeping a cloud's credentials fresh, without blocking an event loop."""

import asyncio
import os
import threading
from abc import ABC, abstractmethod
from concurrent.futures import Future
from typing import Generic, TypeVar

from rabbet.models.model import ModelError

T = TypeVar("T")


class Renewable(ABC, Generic[T]):
    """Credentials that a vendor's library finds and renews, by calls that block.

    All callers, on any event loop, wait for the same renewal. It has a thread of its own, so that
    it neither queues behind users' tools nor keeps the process from ending.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: Future[T] | None = None
        self._process = os.getpid()

    @abstractmethod
    def renew(self) -> T:
        """Find or refresh the credentials, and return what a request needs of them."""

    @abstractmethod
    def is_fresh(self) -> bool:
        """Whether what `renew` last returned can still be used. It must not block."""

    @abstractmethod
    def explain(self, error: Exception) -> ModelError:
        """The cause and the cure of an error that `renew` raised."""

    async def current(self, timeout: float) -> T:
        renewal = self._renewal()
        if renewal.done():
            return renewal.result()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(renewal), timeout)
        except TimeoutError:
            raise ModelError(
                f"the credentials did not come in {timeout:g} s: check the service that gives them",
                "transient",
            ) from None

    def _renewal(self) -> Future[T]:
        if self._process != os.getpid():  # A forked child has no thread to finish a renewal.
            self._lock, self._latest, self._process = threading.Lock(), None, os.getpid()
        with self._lock:
            latest = self._latest
            if latest is None or (latest.done() and (latest.exception() or not self.is_fresh())):
                latest = Future()
                latest.set_running_or_notify_cancel()  # Now no caller can cancel it for the rest.
                threading.Thread(target=self._run, args=(latest,), daemon=True).start()
                self._latest = latest
            return latest

    def _run(self, renewal: Future[T]) -> None:
        try:
            renewal.set_result(self.renew())
        except Exception as error:
            renewal.set_exception(error if isinstance(error, ModelError) else self.explain(error))
