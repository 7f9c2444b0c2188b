"""`Memory`: the tools `remember`, `recall` and `forget`, and the same for an application."""

import asyncio
import builtins
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from rabbet.arguments import check_type
from rabbet.blocking import refuse_in_workflow
from rabbet.durable.scope import current_scope
from rabbet.memory import ranking
from rabbet.models import embed
from rabbet.store.current import store_for
from rabbet.store.memories import Memories, Remembered
from rabbet.store.tags import Tag, one_tag
from rabbet.tools import Context, FunctionTool, Tool, ToolError, Toolset, tool

LONGEST = 2000
"""Characters in a memory, and in a query."""
MOST = 1000
"""Memories for one value of the tag."""


class Memory(Toolset):
    """Tools with which an agent keeps facts about each user: `Agent(tools=[Memory(scope="user")])`.

    Args:
        scope: The name of the run's tag that says whose memories these are.
        embeddings: An embedding model, as `provider/name`, to search by meaning as well as words.
        limit: The most memories that one search gives.
        store: Where they are kept. By default the run's own store, or else that of `record()`,
            RABBET_STORE, or the user's own.
    """

    def __init__(
        self,
        scope: str = "user",
        *,
        embeddings: str | None = None,
        limit: int = 10,
        store: str | Path | None = None,
    ) -> None:
        check_type("scope", scope, isinstance(scope, str), 'the name of a tag, such as "user"')
        check_type("embeddings", embeddings, isinstance(embeddings, str | None), "provider/name")
        check_type("store", store, isinstance(store, str | Path | None), "a path or a URL")
        check_type("limit", limit, isinstance(limit, int), "a whole number")
        if limit < 1:
            raise ValueError(f"limit must be 1 or more, not {limit}")
        self.scope = one_tag({scope: ""})[0]
        self.embeddings = embeddings
        self.limit = limit
        self.store = store

    def __repr__(self) -> str:
        return f"Memory(scope={self.scope!r})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy makes tools of its own."""
        return {name: value for name, value in vars(self).items() if name != "tools"}

    @cached_property
    def tools(self) -> tuple[FunctionTool[..., Any], ...]:
        """`remember`, `recall` and `forget`."""
        return self.remember, self.recall, self.forget

    def open(self) -> AbstractAsyncContextManager[Sequence[Tool]]:
        """Give the three tools. The store is not opened until one is called."""
        return nullcontext(self.tools)

    # For models

    @tool(idempotent=True)
    async def remember(self, text: str, context: Context[Any]) -> str:
        """Keep a fact for later conversations. Use it only when you are asked to remember.

        Args:
            text: One fact, in a sentence that makes sense by itself.
            context: Has the tag that says whose memories these are.
        """
        try:
            kept = await self._add(self._owner_in(context), text, _key(context))
        except ValueError as error:
            raise ToolError(f"Not remembered: {error}.") from None
        return f"Remembered, with the id {kept.id}."

    @tool(idempotent=True)
    async def recall(self, context: Context[Any], query: str = "") -> builtins.list[dict[str, str]]:
        """Search what was remembered in earlier conversations. The best matches come first.

        Args:
            context: Has the tag that says whose memories these are.
            query: Words to look for. Leave it empty for the latest memories.
        """
        found = await self.search(self._owner_in(context)[1], query)
        return [{"id": each.id, "text": each.text, "date": _date(each.time)} for each in found]

    @tool(idempotent=True)
    async def forget(self, id: str, context: Context[Any]) -> str:
        """Delete a memory that is wrong, out of date or no longer wanted.

        Args:
            id: The memory's id, as `recall` gives it.
            context: Has the tag that says whose memories these are.
        """
        owner = self._owner_in(context)
        if not await self._table().delete(owner, id, _key(context)):
            raise ToolError("There is no memory with this id. `recall` gives the ids.")
        return "Forgotten."

    # For applications

    async def list(self, owner: str) -> builtins.list[Remembered]:
        """All of someone's memories, newest first.

        Args:
            owner: The tag's value, such as a user's id.
        """
        return await self._table().all(self._owner(owner))

    async def add(self, owner: str, text: str) -> Remembered:
        """Keep a memory. If there is one with the same text, give that.

        Args:
            owner: The tag's value, such as a user's id.
            text: What to remember.

        Raises:
            ValueError: The text is empty or too long, or the owner has too many memories.
        """
        return await self._add(self._owner(owner), text, None)

    async def delete(self, owner: str, id: str) -> bool:
        """Delete a memory, and say whether there was one.

        Args:
            owner: The tag's value, such as a user's id.
            id: The memory's id.
        """
        check_type("id", id, isinstance(id, str), "a memory's `id`")
        return await self._table().delete(self._owner(owner), id)

    async def search(self, owner: str, query: str) -> builtins.list[Remembered]:
        """The memories that `recall` would give, best first.

        Args:
            owner: The tag's value, such as a user's id.
            query: Words to look for, or nothing for the latest memories.
        """
        check_type("query", query, isinstance(query, str), "text")
        kept, query = await self.list(owner), query.strip()[:LONGEST]
        if not (kept and query):
            return kept[: self.limit]
        order = await asyncio.to_thread(ranking.by_words, query, [each.text for each in kept])
        if self.embeddings:
            nearest = await self._by_meaning(self._owner(owner), self.embeddings, query, kept)
            order = ranking.merged(nearest, order)
        return [kept[at] for at in order[: self.limit]]

    async def _by_meaning(
        self, owner: Tag, model: str, query: str, kept: Sequence[Remembered]
    ) -> builtins.list[int]:
        """A memory is embedded at its first search, so a change of model needs no other step."""
        table = self._table()
        vectors = await table.vectors(owner, model)
        new = [each for each in kept if each.id not in vectors]
        (asked, *made), _ = await embed(model, [query, *(each.text for each in new)])
        if fresh := {each.id: vector for each, vector in zip(new, made, strict=True)}:
            await table.keep_vectors(owner, model, fresh)
            vectors.update(fresh)
        return await asyncio.to_thread(ranking.by_meaning, asked, [vectors[m.id] for m in kept])

    async def _add(self, owner: Tag, text: str, key: str | None) -> Remembered:
        check_type("text", text, isinstance(text, str), "text")
        if not 0 < len(text := text.strip()) <= LONGEST:
            raise ValueError(f"a memory has 1 to {LONGEST} characters, and this has {len(text)}")
        scope = current_scope.get()
        run = scope.durable.run if scope and scope.durable and not self.store else None
        if (kept := await self._table().add(owner, text, MOST, key, run)) is None:
            raise ValueError(f"there are {MOST} memories, the most allowed; forget one first")
        return kept

    def _table(self) -> Memories:
        refuse_in_workflow("uses a Memory")
        return store_for(current_scope.get(), self.store)._memories

    def _owner(self, value: str) -> Tag:
        if value == "":
            raise ValueError(f"the owner is the value of the tag {self.scope!r}, and is not empty")
        return one_tag({self.scope: value})

    def _owner_in(self, context: Context[Any]) -> Tag:
        if not (value := context.tags.get(self.scope)):
            raise ToolError(
                f"Memory is off, since this run has no tag {self.scope!r} to say whose it is. "
                f"The application must start the run with tags={{{self.scope!r}: …}}."
            )
        return self._owner(value)


def _key(context: Context[Any]) -> str | None:
    """Only a durable run makes a call again. Elsewhere, a `run_id` that is reused repeats keys."""
    scope = current_scope.get()
    return None if scope and not scope.durable else context.idempotency_key


def _date(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))
