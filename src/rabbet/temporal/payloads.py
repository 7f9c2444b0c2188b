"""Encoding payloads for Temporal: as JSON, or as a key into the store if they are large.

Temporal refuses a payload over 2 MB, and a workflow task's whole answer over 4 MB, by trying
again for ever.
"""

import hashlib
from collections.abc import Sequence
from typing import Any, Self

import msgspec
from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    ActivitySerializationContext,
    CompositePayloadConverter,
    DataConverter,
    EncodingPayloadConverter,
    PayloadCodec,
    SerializationContext,
    WithSerializationContext,
    WorkflowSerializationContext,
)

from rabbet.store import Store, StoreError
from rabbet.store.codec import to_json

LARGEST_INLINE = 4096
"""Bytes. With `workflow.VISITS_AT_ONCE`, it bounds the answer to one workflow task."""

_JSON = {"encoding": b"json/plain"}
_STORED = {"encoding": b"rabbet/stored"}


def converter(store: Store) -> DataConverter:
    return DataConverter(payload_converter_class=_Converter, payload_codec=_Swap(store))


class _Json(EncodingPayloadConverter):
    @property
    def encoding(self) -> str:
        return _JSON["encoding"].decode()

    def to_payload(self, value: Any) -> Payload:
        return Payload(metadata=_JSON, data=to_json(value).encode())

    def from_payload(self, payload: Payload, type_hint: Any = None) -> Any:
        return msgspec.json.decode(payload.data, type=type_hint or Any)


class _Converter(CompositePayloadConverter):
    def __init__(self) -> None:
        super().__init__(_Json())


class _Swap(PayloadCodec, WithSerializationContext):
    def __init__(self, store: Store, run: str | None = None) -> None:
        self._store = store
        self._run = run

    def with_context(self, context: SerializationContext) -> Self:
        if isinstance(context, ActivitySerializationContext) and context.is_local:
            return self  # Its arguments never leave the worker, and ours give nothing back.
        assert isinstance(context, ActivitySerializationContext | WorkflowSerializationContext)
        return type(self)(self._store, context.workflow_id)

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._swapped(payload) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._fetched(payload) for payload in payloads]

    async def _swapped(self, payload: Payload) -> Payload:
        if not self._run or len(payload.data) <= LARGEST_INLINE:
            return payload
        # Named by its content, since a replay encodes every command again.
        name = hashlib.sha256(payload.data).hexdigest()
        await self._store.blobs.keep(self._run, name, payload.data.decode())
        return Payload(metadata=_STORED, data=name.encode())

    async def _fetched(self, payload: Payload) -> Payload:
        if not self._run or payload.metadata != _STORED:
            return payload
        for body in await self._store.blobs.read(self._run, payload.data.decode()):
            return Payload(metadata=_JSON, data=body.encode())
        raise StoreError(f"a payload of run {self._run} is not in {self._store.target}")
