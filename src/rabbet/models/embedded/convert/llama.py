"""Planning the conversion to GGUF of a Llama chat model with a byte-level BPE tokenizer.

Granite and SmolLM3 have Llama's tensors. Granite scales four values on the way, and SmolLM3 leaves
the rotary embedding out of every fourth layer.
"""

import math
from typing import Any

import gguf
from gguf import GGMLQuantizationType as Encoding
from msgspec.structs import replace

from rabbet.models.embedded.convert.writer import (
    ConversionPlan,
    Tensor,
    list_tensors,
    refuse,
    require,
)
from rabbet.models.embedded.hub import Revision
from rabbet.models.embedded.notices import Unusable

_FOUR_BITS_FROM = 1_000_000_000
"""Models with fewer parameters lose too much at four bits, and are quick enough at eight."""

_ARCHITECTURES = ("llama", "granite", "smollm3")

_LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
_SPLITTERS: dict[str, list[dict[str, object]]] = {
    "gpt-2": [_BYTES],
    "smollm": [{"type": "Digits", "individual_digits": True}, _BYTES],
    "llama-bpe": [
        {
            "type": "Split",
            "pattern": {"Regex": _LLAMA_3_WORDS},
            "behavior": "Isolated",
            "invert": False,
        },
        _BYTES | {"use_regex": False},
    ],
}
"""By llama.cpp's name for it, each way to split text before merging, as `tokenizer.json` has it."""


def plan(revision: Revision) -> ConversionPlan:
    config = revision.json("config.json")
    architecture = config.get("model_type")
    if architecture not in _ARCHITECTURES:
        refuse(f"the architecture {architecture}")
    require(
        config,
        hidden_act="silu",
        attention_bias=False,
        mlp_bias=False,
        rope_scaling=None,
        rope_interleaved=False,
        quantization_config=None,
    )
    if architecture == "smollm3":  # llama.cpp knows only this pattern of layers.
        layers = range(1, config["num_hidden_layers"] + 1)
        require(
            config,
            no_rope_layer_interval=4,
            no_rope_layers=[int(layer % 4 > 0) for layer in layers],
            layer_types=["full_attention"] * len(layers),
            use_sliding_window=False,
        )
    header = gguf.GGUFWriter(None, architecture)
    heads = config["num_attention_heads"]
    shared_heads = config.get("num_key_value_heads") or heads
    _describe_network(header, config, heads, shared_heads)
    _describe_tokenizer(header, config, revision)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = list_tensors(revision.weights(), names, unused=lambda name: "inv_freq" in name)
    large = sum(math.prod(tensor.shape) for tensor in tensors) >= _FOUR_BITS_FROM
    rotary = {"attn_q": heads, "attn_k": shared_heads}
    planned = [
        replace(
            tensor,
            encoding=_encoding(tensor, large),
            rotary_heads=rotary.get(tensor.name.split(".")[-2], 0),
        )
        for tensor in tensors
    ]
    return ConversionPlan(header, planned)


def _encoding(tensor: Tensor, large: bool) -> Encoding:
    block_size, _ = gguf.GGML_QUANT_SIZES[Encoding.Q8_0]
    if len(tensor.shape) == 1 or tensor.shape[-1] % block_size:
        return Encoding.F32
    return Encoding.Q4_0 if large and tensor.name.startswith("blk.") else Encoding.Q8_0


def _describe_network(
    header: gguf.GGUFWriter, config: dict[str, Any], heads: int, shared_heads: int
) -> None:
    rope = config.get("rope_parameters") or config
    require(rope, rope_type="default")
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    header.add_block_count(config["num_hidden_layers"])
    header.add_context_length(config["max_position_embeddings"])
    header.add_embedding_length(config["hidden_size"])
    header.add_feed_forward_length(config["intermediate_size"])
    header.add_head_count(heads)
    header.add_head_count_kv(shared_heads)
    header.add_key_length(head_size)
    header.add_value_length(head_size)
    header.add_rope_dimension_count(head_size)
    header.add_rope_freq_base(rope.get("rope_theta", 10_000))
    header.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if config["model_type"] == "granite":
        header.add_attention_scale(config.get("attention_multiplier", 1.0))
        header.add_embedding_scale(config.get("embedding_multiplier", 1.0))
        header.add_residual_scale(config.get("residual_multiplier", 1.0))
        header.add_logit_scale(config.get("logits_scaling", 1.0))


def _describe_tokenizer(
    header: gguf.GGUFWriter, config: dict[str, Any], revision: Revision
) -> None:
    tokenizer, settings = revision.json("tokenizer.json"), revision.json("tokenizer_config.json")
    model = tokenizer["model"]
    require(tokenizer, normalizer=None)
    require(model, type="BPE", byte_fallback=False)
    splitter = _splitter(tokenizer["pre_tokenizer"] or {})
    # Only with this splitter does llama.cpp take a word whole if the vocabulary has it.
    require({"ignore_merges": False} | model, ignore_merges=splitter == "llama-bpe")
    header.add_tokenizer_model("gpt2")
    header.add_tokenizer_pre(splitter)
    header.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in model["merges"]])

    kind = gguf.TokenType
    known = {index: (text, kind.NORMAL) for text, index in model["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        known[added["id"]] = (
            added["content"],
            kind.CONTROL if added["special"] else kind.USER_DEFINED,
        )
    tokens = [known.get(i, (f"[PAD{i}]", kind.UNUSED)) for i in range(config["vocab_size"])]
    texts = [text for text, _ in tokens]
    header.add_token_list(texts)
    header.add_token_types([token_kind for _, token_kind in tokens])

    for role, add_id in (("bos", header.add_bos_token_id), ("eos", header.add_eos_token_id)):
        if token := settings.get(f"{role}_token"):
            add_id(texts.index(token if isinstance(token, str) else token["content"]))
    header.add_add_bos_token(False)  # The chat template adds its own start token.
    header.add_chat_template(_chat_template(settings, revision))


def _splitter(pre_tokenizer: dict[str, Any]) -> str:
    steps = pre_tokenizer.get("pretokenizers", [pre_tokenizer])
    by_types = {tuple(step["type"] for step in known): name for name, known in _SPLITTERS.items()}
    name = by_types.get(tuple(step.get("type") for step in steps))
    if name is None:
        refuse("this pre-tokenizer")
    for step, known in zip(steps, _SPLITTERS[name], strict=True):
        require(step, **known)
    return name


def _chat_template(settings: dict[str, Any], revision: Revision) -> Any:
    if "chat_template.jinja" in revision.files:
        return revision.text("chat_template.jinja")
    if not settings.get("chat_template"):
        raise Unusable("it has no chat template, so it is no chat model: name its Instruct version")
    return settings["chat_template"]
