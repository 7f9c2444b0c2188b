"""Reading the lines that a stdio server prints, which are not always messages."""

import json
import re
from contextlib import suppress

from mcp import types

_BROKEN_REPLY = re.compile(r'\s*\{\s*"(jsonrpc|id|result|error)\b(?!.{0,40}"method")')
_ID_FIRST_OR_LAST = re.compile(
    r'^\s*\{\s*(?:"jsonrpc"[^,]*,\s*)?"id"\s*:\s*(\d{1,18})\s*,|"id"\s*:\s*(\d{1,18})\s*\}\s*$'
)


class LineReader:
    """Turns a garbled reply into an error for its request, which would otherwise wait in vain."""

    def __init__(self) -> None:
        self._waiting: list[types.RequestId] = []

    def note_sent(self, message: types.JSONRPCMessage) -> None:
        if isinstance(message, types.JSONRPCRequest):
            self._waiting.append(message.id)

    def read(self, line: str) -> list[types.JSONRPCMessage]:
        """The messages that a line stands for. A banner or a line of a log stands for none."""
        try:
            # Whatever the server printed with no newline comes before the message.
            text = line[max(line.find("{"), 0) :]
            message = types.jsonrpc_message_adapter.validate_json(text, by_name=False)
        except ValueError:
            why = "it sent a line that cannot be parsed as a reply"
            return [self._failure(id, why) for id in self._answered_by(line)]
        if isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
            error = getattr(message, "error", None)
            if message.id is None and error and error.code == types.PARSE_ERROR:
                why = f"it could not parse a request: {error.message}"
                return [self._failure(id, why) for id in list(self._waiting)]
            self._waiting = [id for id in self._waiting if id != message.id]
        return [message]

    def _answered_by(self, line: str) -> list[types.RequestId]:
        """The request that a bad line answers; all of them if it is a reply that does not say."""
        with suppress(ValueError, RecursionError):
            fields = json.loads(line)
            is_reply = isinstance(fields, dict) and "method" not in fields
            if not (is_reply and fields.keys() & {"jsonrpc", "result"}):
                return []
            is_for_any = "jsonrpc" in fields and fields.get("id") is None
            return [id for id in self._waiting if is_for_any or id == fields.get("id")]
        if not _BROKEN_REPLY.match(line):
            return []
        named = _ID_FIRST_OR_LAST.search(line)
        return [id for id in self._waiting if not named or id == int(named[1] or named[2])]

    def _failure(self, id: types.RequestId, why: str) -> types.JSONRPCError:
        self._waiting.remove(id)
        error = types.ErrorData(code=types.PARSE_ERROR, message=why)
        return types.JSONRPCError(jsonrpc="2.0", id=id, error=error)
