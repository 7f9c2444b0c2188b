"""Writing a GGUF file from a conversion plan, with one tensor in memory at a time."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Encoding
from huggingface_hub.utils import SafetensorsFileMetadata  # type: ignore[attr-defined]
from msgspec import Struct
from numpy.typing import NDArray

from rabbet.models.embedded.notices import BytesDone, Notify, Unusable

_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}


class Tensor(Struct, frozen=True):
    name: str
    """Its name in GGUF."""
    shard: str
    dtype: str
    shape: tuple[int, ...]
    span: tuple[int, int]
    encoding: Encoding = Encoding.F32
    rotary_heads: int = 0
    """The number of attention heads, if the rows must be reordered for rotary embeddings.

    Hugging Face rotates the two halves of each head, while ggml rotates adjacent pairs.
    """


class ConversionPlan(Struct, frozen=True):
    """A whole conversion, planned before any weights are downloaded."""

    header: gguf.GGUFWriter
    tensors: list[Tensor]

    @property
    def shards(self) -> list[str]:
        return sorted({tensor.shard for tensor in self.tensors})


def refuse(what: str) -> NoReturn:
    raise Unusable(f"Rabbet cannot convert a model with {what}: name a repo with its GGUF files")


def require(config: Mapping[str, Any], **expected: object) -> None:
    """Refuse a setting that the conversion would lose. One that is absent has its usual value."""
    for key, value in expected.items():
        if config.get(key, value) != value:
            refuse(f"{key} = {str(config[key])[:60]}")


def list_tensors(
    weights: Mapping[str, SafetensorsFileMetadata],
    names: gguf.TensorNameMap,
    unused: Callable[[str], bool],
) -> list[Tensor]:
    tensors = []
    for shard, metadata in weights.items():
        for name, info in metadata.tensors.items():
            if unused(name):
                continue
            if info.dtype not in _STORED_AS:
                refuse(f"{info.dtype} weights")
            renamed = names.get_name(name, try_suffixes=(".weight", ".bias"))
            if renamed is None:
                refuse(f"the tensor {name}")
            tensors.append(Tensor(renamed, shard, info.dtype, tuple(info.shape), info.data_offsets))
    return tensors


def write_gguf(recipe: ConversionPlan, folder: Path, target: Path, notify: Notify) -> None:
    """Convert the downloaded weights to one GGUF file.

    Args:
        recipe: The file's header, and how to convert each tensor.
        folder: The folder that holds the safetensors files.
        target: The file to write.
        notify: Is told of the progress after each tensor.
    """
    writer = recipe.header
    for tensor in recipe.tensors:
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, tensor.encoding))
        writer.add_tensor_info(tensor.name, tensor.shape, np.dtype("f4"), size, tensor.encoding)
    writer.write_header_to_file(target)
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor in recipe.tensors:
        values = _read(tensor, folder)
        if tensor.rotary_heads:
            halves = values.reshape(tensor.rotary_heads, 2, -1, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        writer.write_tensor_data(gguf.quantize(values, tensor.encoding))
        notify(BytesDone(tensor.span[1] - tensor.span[0]))
    writer.close()


def _read(tensor: Tensor, folder: Path) -> NDArray[np.float32]:
    start, end = tensor.span
    with (folder / Path(tensor.shard).name).open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        file.seek(8 + header_size + start)
        stored = np.frombuffer(file.read(end - start), _STORED_AS[tensor.dtype])
    if tensor.dtype == "BF16":  # The upper half of a float32, which numpy has no type for.
        stored = np.left_shift(stored, 16, dtype=np.uint32).view(np.float32)
    return stored.astype(np.float32, copy=False).reshape(tensor.shape)
