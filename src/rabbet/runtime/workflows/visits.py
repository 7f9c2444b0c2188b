"""What a workflow asks to have done. These hold Python objects, so they stay in one process."""

from contextvars import ContextVar
from typing import Any, ClassVar

from rabbet.agent.definition import AgentDefinition
from rabbet.agent.runner import Job
from rabbet.durable.questions import Question
from rabbet.durable.walk import Failed, Visit
from rabbet.runtime.workflows.functions import Function
from rabbet.tools.decorator import wrapped_tool


class Request(Visit, frozen=True, kw_only=True):
    """The walk fills in `key` and `path`. To observers it is also the visit's node."""

    is_block: ClassVar[bool] = False
    has_effects: ClassVar[bool] = True

    key: str = ""
    path: str = ""
    name: str
    signature: str
    """A digest of all that makes it this call and no other."""
    line: str = ""
    """Where the user's code asks for it."""
    continues: str | None = None
    """The key of an equal call that was left unfinished, and that this one goes on with."""
    after: Failed | None = None
    """How that call failed, if it did."""

    @property
    def is_safe_to_cut_off(self) -> bool:
        return not self.has_effects

    @property
    def home(self) -> str:
        """The key under which its call or its turn is journalled."""
        return self.continues or self.key


class StepRequest(Request, frozen=True, kw_only=True):
    kind = "step"
    writes_first = True

    function: Function
    arguments: dict[str, Any]
    args: dict[str, Any]
    """`arguments` as JSON data."""
    idempotency_key: str | None = None
    """For a retry, that of the first attempt."""
    variables: dict[ContextVar[Any], Any] = {}
    """The context variables that the workflow's code has set."""

    @property
    def is_safe_to_cut_off(self) -> bool:
        options = wrapped_tool(self.function.function)
        return bool(options and options.idempotent)

    @property
    def detail(self) -> dict[str, Any]:
        return {"tool": self.name, "args": self.args}


class PromptRequest(Request, frozen=True, kw_only=True):
    kind = "agent"

    agent: AgentDefinition
    job: Job

    @property
    def detail(self) -> dict[str, Any]:
        return {"agent": self.agent.name}


class FlowRequest(Request, frozen=True, kw_only=True):
    kind = "flow"

    flow: Any
    input: Any
    model: Any = None

    @property
    def detail(self) -> dict[str, Any]:
        return {"flow": self.name, "input": self.input}


class AskRequest(Request, frozen=True, kw_only=True):
    kind = "ask"
    has_effects = False

    question: Question
    timeout: float | None

    @property
    def detail(self) -> dict[str, Any]:
        return {"question": self.question.question}


class TimerRequest(Request, frozen=True, kw_only=True):
    kind = "timer"
    has_effects = False

    seconds: float
    due: float

    @property
    def detail(self) -> dict[str, Any]:
        return {"seconds": self.seconds}
