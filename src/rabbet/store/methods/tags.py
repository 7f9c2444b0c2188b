"""The methods of `Store` that are about one tag, such as a user."""

from collections.abc import Mapping

from rabbet.events import Spend
from rabbet.store import tags
from rabbet.store.backends.channel import Channel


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
