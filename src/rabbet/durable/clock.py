"""A turn's time limit, which stands still while a person thinks over a call."""

import asyncio

from rabbet.durable.approvals import Approver, PendingCall, call_back


class TurnClock:
    """Run the turn inside `timer`."""

    def __init__(self, seconds: float) -> None:
        self.timer = asyncio.timeout(seconds)
        self.too_long = f"the turn took longer than {seconds:g} s"
        self._loop = asyncio.get_running_loop()
        self._pauses = 0
        self._left = seconds

    def pausing(self, approver: Approver) -> Approver:
        async def approve(call: PendingCall) -> bool | str:
            # A sync tool's own agent asks from another loop, which cannot move this one's timer.
            step = int(asyncio.get_running_loop() is self._loop)
            self._pause(step)
            try:
                answer: bool | str = await call_back(approver, call)
                return answer
            finally:
                self._pause(-step)

        return approve

    def _pause(self, step: int) -> None:
        self._pauses += step
        if not step or self.timer.expired():
            return
        if (deadline := self.timer.when()) is not None:
            self._left = deadline - self._loop.time()
        self.timer.reschedule(None if self._pauses else self._loop.time() + self._left)
