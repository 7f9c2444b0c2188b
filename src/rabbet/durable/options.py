"""A run's options: the keywords that callers write, and the one object that is made from them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, Self, TypedDict

from msgspec import Struct
from msgspec.structs import replace

from rabbet.arguments import check_type
from rabbet.durable.approvals import Approver, checked_approver
from rabbet.durable.facts import Options
from rabbet.durable.live import LiveText
from rabbet.durable.questions import Asker
from rabbet.durable.result import Run
from rabbet.durable.scope import current_scope
from rabbet.events import Observer
from rabbet.models import Media, Message, Model, ToolSpec, default_model_name, name_of
from rabbet.sandbox import Sandbox, combined

InDoubt = Literal["retry", "fail"]

MOST_TAGS = 50
LONGEST_NAME = 500
"""Characters in a run's id, a conversation's id, and a tag's name or value."""


class Engine(Protocol):
    """A cluster that drives runs in place of this process: `rabbet.temporal.Temporal`.

    Each method raises `Refused` if the cluster cannot be reached.
    """

    async def accept(self, config: "RunConfig", *, uses_tree: bool) -> Options:
        """The stored options of a new run, with the place where it will live."""

    async def model_problem(self, config: "RunConfig", model: str) -> str | None:
        """Why no worker could use the model of this name, if that can be known at a launch."""

    async def drive(self, session: Any) -> Run:
        """Take a `RunSession`'s lease, and have the run driven as far as it can go."""

    async def follow(self, run: str, config: "RunConfig", *, changes: bool) -> Run | None:
        """Follow a run that is going, which takes no `changes` of options. None if it is not."""


class CommonOptions(TypedDict, total=False):
    """The keywords that both start a run and go on with one. `Flow.run` describes them.

    `deps` is one too. Each function names it apart, since an agent's has a type.
    """

    store: str | Path | None
    approver: Approver | None
    max_tokens: int | None
    max_usd: float | None
    observer: Observer | None
    engine: Engine | None
    model: str | Model | None
    ask: Asker | Literal["park", "default"] | None


class RunOptions(CommonOptions, total=False):
    """The keywords that start a run of any program."""

    timeout: float | None
    tree: str | Path
    sandbox: Sandbox | bool | None
    run_id: str | None
    tags: Mapping[str, str]


class AgentRunOptions(RunOptions, total=False):
    """The keywords of `Agent.run`."""

    conversation: str | None
    media: Sequence[Media]
    history: Sequence[Message]
    client_tools: Sequence[ToolSpec]


class RunConfig(Struct, frozen=True, kw_only=True):
    """All of a run's options. Only `saved` is journalled, so a resume must be given the rest."""

    saved: Options
    store: str | Path | None = None
    model: Model | None = None
    """Set where the model was given as an object. `saved.model` has its name."""
    asker: Asker | None = None
    approver: Approver | None = None
    in_doubt: InDoubt | None = None
    deps: Any = None
    observer: Observer | None = None
    engine: Engine | None = None
    live: LiveText | None = None
    """Where replies go as they are written, if the run has a stream."""
    files: Mapping[str, bytes] = {}
    """The contents of the input's files, by their SHA-256, until the run is stored."""

    @classmethod
    def for_launch(cls, given: Mapping[str, Any]) -> Self:
        model: Any = given.get("model")
        ask: Any = given.get("ask") or "default"
        tree = Path(given.get("tree", ".")).absolute()
        if not tree.is_dir():
            raise ValueError(f"tree must be a folder, and {tree} is none")
        for name in ("run_id", "conversation"):
            if given.get(name) is not None:
                _check_name(name, given[name])
        outer = current_scope.get()  # A run that a tool starts is for the same user.
        saved = Options(
            tree=str(tree),
            model=None if model is None else name_of(model),
            default_model=default_model_name(),
            timeout=given.get("timeout"),
            ask="prompt" if callable(ask) else ask,
            tags=dict(outer.tags if outer else {}) | checked_tags(given.get("tags") or {}),
            has_deps=given.get("deps") is not None,
            sandbox=combined(given.get("sandbox")),
        )
        return cls.for_resume(saved, given)

    @classmethod
    def for_resume(cls, saved: Options, given: Mapping[str, Any]) -> Self:
        """The stored options, with the budget that is given, and what cannot be stored."""
        model, ask, in_doubt = given.get("model"), given.get("ask"), given.get("in_doubt")
        check_who_answers(given)
        if in_doubt not in (None, "retry", "fail"):
            raise ValueError(f"in_doubt is 'retry' or 'fail', not {in_doubt!r}")
        changes = {name: given.get(name) for name in ("max_tokens", "max_usd")}
        changes |= {
            name: given[name] for name in ("model", "ask") if isinstance(given.get(name), str)
        }
        changes["has_approver"] = True if given.get("approver") else None
        saved = replace(saved, **{name: new for name, new in changes.items() if new is not None})
        _check_limits(saved)
        return cls(
            saved=saved,
            store=given.get("store"),
            model=None if isinstance(model, str) else model,
            asker=ask if callable(ask) else None,
            approver=given.get("approver"),
            in_doubt=in_doubt,
            deps=given.get("deps"),
            observer=given.get("observer"),
            engine=given.get("engine"),
            live=given.get("live"),
        )

    def with_sandbox(self, sandbox: Sandbox | None) -> Self:
        """One that is in force stays as it is, so that nothing inside it sees more."""
        return replace(self, saved=replace(self.saved, sandbox=self.saved.sandbox or sandbox))

    def with_model(self, model: str | Model) -> Self:
        saved = replace(self.saved, model=name_of(model))
        return replace(self, saved=saved, model=None if isinstance(model, str) else model)


def check_who_answers(given: Mapping[str, Any]) -> None:
    checked_approver(given.get("approver"))
    if not callable(ask := given.get("ask")) and ask not in (None, "park", "default"):
        raise ValueError(f"ask takes a function, 'park' or 'default', not {ask!r}")


def _check_limits(options: Options) -> None:
    for name, kind in (("timeout", int | float), ("max_usd", int | float), ("max_tokens", int)):
        given = getattr(options, name)
        if given is not None and not (isinstance(given, kind) and 0 <= given < 2**63):
            wanted = "a whole number" if kind is int else "a number"
            raise ValueError(f"{name} must be {wanted}, 0 or more, and not {given!r}")


def checked_tags(tags: Mapping[str, str]) -> dict[str, str]:
    check_type("tags", tags, isinstance(tags, Mapping), 'a dict of strings, as in {"user": "u1"}')
    if len(tags) > MOST_TAGS:
        raise ValueError(f"a run has at most {MOST_TAGS} tags, and {len(tags)} were given")
    for name, value in tags.items():
        _check_name("a tag's name", name)
        if value != "":
            _check_name(f"the tag {name!r}", value)
    return dict(tags)


def _check_name(what: str, name: str) -> None:
    check_type(what, name, isinstance(name, str), "a string")
    if not 0 < len(name) <= LONGEST_NAME or any(
        c == "\0" or "\ud800" <= c <= "\udfff" for c in name
    ):
        raise ValueError(
            f"{what} must be 1 to {LONGEST_NAME} characters of valid text, with no NUL"
        )
