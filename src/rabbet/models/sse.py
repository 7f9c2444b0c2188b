"""Parsing server-sent events from chunks of bytes, in linear time however they are split."""

from rabbet.models.codec import encode, is_object

_PARTS_OF_A_REPLY = (b"message", b"content_block", b"response.")
"""An event whose name starts with one of these is never skipped, even if its data is not JSON."""


class EventParser:
    __slots__ = ("_after_cr", "_pending")

    def __init__(self) -> None:
        self._pending: list[bytes] = []
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk completes."""
        if self._after_cr or b"\r" in chunk:
            chunk = self._with_line_feeds(chunk)
        pending = self._pending
        if pending:
            completes = b"\n\n" in chunk or (chunk[:1] == b"\n" and pending[-1][-1:] == b"\n")
            if chunk:
                pending.append(chunk)
            if not completes:
                return []
            chunk = b"".join(pending)
        *events, rest = chunk.split(b"\n\n")
        self._pending = [rest] if rest else []
        found = []
        for event in events:
            if event[:7] == b"data: {" and 10 not in event:  # Most are one line (10 is LF).
                found.append(event[6:])
            else:
                found += _data_of(event)
        return found

    def close(self) -> list[bytes]:
        """The data of a last event that no blank line followed."""
        return _data_of(b"".join(self._pending))

    def _with_line_feeds(self, chunk: bytes) -> bytes:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        return chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _data_of(event: bytes) -> list[bytes]:
    name = b"message"
    documents: list[list[bytes]] = []
    for line in event.split(b"\n"):
        field, _, value = line.partition(b":")
        value = value.strip()
        if field == b"event":
            name = value
        elif field == b"data" and value:
            # Some servers leave out the blank line. Within one JSON text, `{` never follows `}`.
            if not documents or (documents[-1][-1][-1:] == b"}" and value[:1] in b"{["):
                documents.append([])
            documents[-1].append(value)
    found = [b"\n".join(lines) for lines in documents]
    if name == b"error":
        return [_error(data.decode(errors="replace")) for data in found]
    if name.startswith(_PARTS_OF_A_REPLY):
        return found
    return [data for data in found if data[:1] == b"{" or data == b"[DONE]"]  # This drops pings.


def _error(said: str) -> bytes:
    return b'{"type":"error","error":%b}' % (said.encode() if is_object(said) else encode(said))
