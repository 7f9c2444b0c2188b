"""`Runtime`: runs that belong to a process, and not to the caller who started them."""

from collections.abc import Iterable
from typing import Any, Self, Unpack, overload

from rabbet.agent import Agent
from rabbet.arguments import check_options, check_type
from rabbet.durable.options import AgentRunOptions, CommonOptions, check_who_answers
from rabbet.durable.result import Output
from rabbet.errors import Refused
from rabbet.runtime.handle import RunHandle
from rabbet.runtime.programs import Source
from rabbet.runtime.python_workflow import Workflow
from rabbet.runtime.supervisor import Supervisor
from rabbet.runtime.workflows.definition import NO_INPUT
from rabbet.store import open_store


class Runtime:
    """Drives runs in the background, for as long as it is open in an `async with` block.

    It also takes up the stored runs of its programs whose process died, whose answer has come or
    whose time is up. When the block ends, the runs in hand are interrupted, and the next `Runtime`
    goes on with them.

    Args:
        programs: Its agents, flows and workflows. Stored runs are matched to them by name.
        deps: A function of a run's tags, sync or async, that gives the run's `deps`. Anything
            that is no function is given to every run as it is.
        drain: The seconds that the runs in hand get to end when the block does. In the second
            half of them, each run is interrupted as soon as it has no tool call under way.
        **options: For every run, as for `Flow.run`: `store`, `model`, `approver`, `ask`,
            `max_tokens`, `max_usd`, `observer` and `engine`. `ask` is "park" by default.
    """

    def __init__(
        self,
        programs: Iterable[Source],
        *,
        deps: Any = None,
        drain: float = 0,
        **options: Unpack[CommonOptions],
    ) -> None:
        check_options(options, CommonOptions, "deps", "drain")
        check_who_answers(options)
        check_type("drain", drain, isinstance(drain, int | float), "a number of seconds")
        self._drain = drain
        check_type("programs", programs, isinstance(programs, Iterable), "a list of them")
        by_name: dict[str, Source] = {}
        for program in programs:
            check_type(
                "a program", program, isinstance(program, Source), "an Agent, a Flow or a Workflow"
            )
            if by_name.setdefault(program.name, program) is not program:
                raise ValueError(f"two programs are named {program.name!r}: rename one")
        self._supervisor = Supervisor(open_store(options.get("store")), by_name, deps, options)

    async def __aenter__(self) -> Self:
        self._supervisor.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._supervisor.close(self._drain)

    @overload
    async def start(
        self,
        program: Agent[Output, Any],
        input: str,
        *,
        deps: Any = None,
        **options: Unpack[AgentRunOptions],
    ) -> RunHandle[Output]: ...

    @overload
    async def start(
        self,
        program: Workflow[Output, ...],
        input: Any = ...,
        *,
        deps: Any = None,
        **options: Unpack[AgentRunOptions],
    ) -> RunHandle[Output]: ...

    @overload
    async def start(
        self,
        program: Source | str,
        input: Any,
        *,
        deps: Any = None,
        **options: Unpack[AgentRunOptions],
    ) -> RunHandle[Any]: ...

    async def start(
        self, program: Source | str, input: Any = NO_INPUT, **options: Any
    ) -> RunHandle[Any]:
        """Store a new run, begin it in the background, and give its handle.

        Args:
            program: One of the runtime's programs, or its name.
            input: An agent's message, or a flow's or a workflow's input.
            **options: As for the program's own `run`. They come before the runtime's.
        """
        programs = self._supervisor.programs
        name = program if isinstance(program, str) else getattr(program, "name", repr(program))
        if name not in programs or not (isinstance(program, str) or program is programs[name]):
            raise Refused(
                f"{name} is not among this Runtime's programs ({', '.join(programs)}): "
                "add it to the list that the Runtime is made with"
            )
        if "store" in options:
            raise TypeError("a Runtime has one store: give `store` to the Runtime itself")
        return RunHandle(
            self._supervisor, await self._supervisor.start(programs[name], input, options)
        )

    def get(self, id: str) -> RunHandle[Any]:
        """The handle of a run in the store, whichever process started it.

        Args:
            id: The run's whole id.
        """
        return RunHandle(self._supervisor, id)
