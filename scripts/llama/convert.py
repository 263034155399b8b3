"""Writes a model of transformers as GGUF, by the conventions of llama.cpp."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np

TYPES = gguf.GGMLQuantizationType


def finish(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_byte_level(writer: Any, tokenizer: Any, pre: str) -> None:
    """Adds a tokenizer of the package `tokenizers`, which splits texts as `pre` does."""
    described = json.loads(tokenizer.to_str())
    special = {token["id"] for token in described["added_tokens"] if token["special"]}
    added = {token["id"] for token in described["added_tokens"]}
    kinds = gguf.TokenType
    numbers = range(tokenizer.get_vocab_size())
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list([tokenizer.id_to_token(number) for number in numbers])
    writer.add_token_types(
        [
            kinds.CONTROL if it in special else kinds.USER_DEFINED if it in added else kinds.NORMAL
            for it in numbers
        ]
    )
    writer.add_token_merges([" ".join(pair) for pair in described["model"]["merges"]])


def add_settings(writer: Any, model: Any) -> None:
    config, attention = model.config, model.model.layers[0].self_attn
    rope = config.rope_parameters
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(attention.head_dim)
    writer.add_value_length(attention.head_dim)
    writer.add_rope_dimension_count(attention.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "llama3":
        plain = rope["rope_theta"] ** -(np.arange(0, attention.head_dim, 2) / attention.head_dim)
        divisors = plain / model.model.rotary_emb.inv_freq.numpy()
        writer.add_tensor("rope_freqs.weight", divisors.astype(np.float32))
    elif rope["rope_type"] != "default":
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
        if original := rope.get("original_max_position_embeddings"):
            writer.add_rope_scaling_orig_ctx_len(original)


def write_gguf(path: Path, model: Any, kind: Any, tokenizer: Any = None) -> None:
    """Matrices are stored as `kind`. A `tokenizer` of transformers is taken to be SmolLM's kind."""
    config, head_dim = model.config, model.model.layers[0].self_attn.head_dim
    architecture = "llama" if config.model_type == "mistral" else config.model_type
    writer = gguf.GGUFWriter(path, architecture)
    add_settings(writer, model)
    if tokenizer is None:
        writer.add_tokenizer_model("none")
    else:
        add_byte_level(writer, tokenizer.backend_tokenizer, "smollm")
        writer.add_bos_token_id(tokenizer.bos_token_id)
        writer.add_eos_token_id(tokenizer.eos_token_id)
        writer.add_add_bos_token(False)
        writer.add_chat_template(tokenizer.chat_template)

    number = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(number, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.detach().float().numpy()
        if architecture in ("llama", "smollm3") and (".q_proj." in name or ".k_proj." in name):
            halves = values.reshape(-1, 2, head_dim // 2, *values.shape[1:])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        own = kind if values.ndim == 2 else TYPES.F32
        stored = names.get_name(name, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(stored, gguf.quantize(values, own), raw_dtype=own)
    finish(writer)
