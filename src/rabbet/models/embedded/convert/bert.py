"""Planning the conversion to GGUF of a sentence-transformers model of the BERT architecture."""

from typing import Any

import gguf

from rabbet.models.embedded.convert.writer import ConversionPlan, list_tensors, refuse, require
from rabbet.models.embedded.hub import Revision

_POOLINGS = {
    ("pooling_mode_mean_tokens",): gguf.PoolingType.MEAN,
    ("pooling_mode_cls_token",): gguf.PoolingType.CLS,
}


def plan(revision: Revision) -> ConversionPlan:
    config = revision.json("config.json")
    if config.get("model_type") != "bert":
        refuse(f"the architecture {config.get('model_type')} for embeddings")
    require(config, hidden_act="gelu", position_embedding_type="absolute")
    header = gguf.GGUFWriter(None, "bert")
    header.add_block_count(config["num_hidden_layers"])
    header.add_context_length(config["max_position_embeddings"])
    header.add_embedding_length(config["hidden_size"])
    header.add_feed_forward_length(config["intermediate_size"])
    header.add_head_count(config["num_attention_heads"])
    header.add_layer_norm_eps(config["layer_norm_eps"])
    header.add_token_type_count(config["type_vocab_size"])
    header.add_causal_attention(False)
    header.add_pooling_type(_pooling(revision))
    _describe_tokenizer(header, revision.json("tokenizer.json"))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    return ConversionPlan(header, list_tensors(revision.weights(), names, _unused))


def _unused(tensor: str) -> bool:
    return tensor.startswith("pooler.") or tensor.endswith("position_ids")


def _pooling(revision: Revision) -> gguf.PoolingType:
    for module in revision.json("modules.json"):
        if not module["type"].endswith((".Transformer", ".Pooling", ".Normalize")):
            refuse(f"the module {module['type']}")
    settings = revision.json("1_Pooling/config.json")
    modes = tuple(key for key, on in settings.items() if on and key.startswith("pooling_mode"))
    if modes not in _POOLINGS:
        refuse(" and ".join(modes) or "no pooling")
    return _POOLINGS[modes]


def _describe_tokenizer(header: gguf.GGUFWriter, tokenizer: dict[str, Any]) -> None:
    require(tokenizer["model"], type="WordPiece")
    require(tokenizer["normalizer"], lowercase=True)
    ids = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    pieces = sorted(ids, key=ids.get)
    kind = gguf.TokenType
    header.add_tokenizer_model("bert")
    header.add_token_list([piece if piece in special else _marked(piece) for piece in pieces])
    header.add_token_types([kind.CONTROL if piece in special else kind.NORMAL for piece in pieces])
    header.add_bos_token_id(ids["[CLS]"])
    header.add_sep_token_id(ids["[SEP]"])
    header.add_unk_token_id(ids["[UNK]"])
    header.add_pad_token_id(ids["[PAD]"])
    header.add_mask_token_id(ids["[MASK]"])


def _marked(piece: str) -> str:
    """WordPiece marks the tokens that continue a word, but llama.cpp marks those that start one."""
    return piece[2:] if piece.startswith("##") else f"▁{piece}"
