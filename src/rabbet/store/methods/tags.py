"""The methods of `Store` that are about one tag, such as a user."""

from collections.abc import Mapping

from rabbet.events import Spend
from rabbet.store import tags
from rabbet.store.backends.channel import Channel
from rabbet.store.views import by_tag
from rabbet.store.views.by_tag import TagTotal


class TagMethods:
    _reader: Channel

    async def spent(self, tag: Mapping[str, str], since: float = 0) -> Spend:
        """The tokens and dollars of the replies that have come under a tag, in any process.

        Args:
            tag: One tag, as in `{"user": "u1"}`.
            since: Count from the start of the minute that has this Unix time.
        """
        one = tags.one_tag(tag)
        return await self._reader.submit(lambda db: tags.spent(db, one, since))

    async def tags_in_use(self, name: str | None = None, *, limit: int = 200) -> list[str]:
        """The names of the tags that runs were launched with, or one tag's values, in order.

        Args:
            name: The tag whose values to give.
            limit: The most to give.
        """
        return await self._reader.submit(lambda db: by_tag.in_use(db, name, limit))

    async def tag_totals(
        self, name: str, *, since: float = 0, order: str = "-cost", limit: int = 100
    ) -> list[TagTotal]:
        """The totals of the runs that were launched with a tag, for each of its values.

        Args:
            name: The tag's name.
            since: Count the runs that started at this Unix time or later.
            order: `value`, `runs`, `failed`, `tokens` or `cost`. After a `-`, the greatest
                comes first.
            limit: The most values to give.
        """
        return await self._reader.submit(lambda db: by_tag.totals(db, name, since, order, limit))
