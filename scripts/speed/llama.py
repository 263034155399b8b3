"""Steps of Llama 3 at a billion parameters: the peers of `llama-1b-batch` and `llama-1b-long`.

transformers' layers run over a cache of fixed size, so that a step can be one CUDA graph.
"""

from typing import Any

from .graphs import graphed
from .networks import inference
from .work import Record, Rows, Work, torch_dtype

DEVICE = "cuda"
CONFIG = {
    "vocab_size": 128_256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131_072,
    "tie_word_embeddings": True,
}


def step(record: Record) -> Work:
    """The middle one of the row's steps, which attends to the mean number of keys."""
    import torch
    from torch.nn.functional import scaled_dot_product_attention
    from transformers import LlamaConfig, LlamaForCausalLM
    from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

    (batch, before, steps), dtype = record["sizes"], torch_dtype(record)
    config, keys = LlamaConfig.from_dict(CONFIG), before + steps // 2
    with torch.device(DEVICE):
        model = LlamaForCausalLM(config).to(dtype).eval()
        shape = (batch, config.num_key_value_heads, keys, config.head_dim)
        cache = torch.randn(config.num_hidden_layers, 2, *shape, dtype=dtype)
        tokens, place = torch.zeros(batch, 1, dtype=torch.long), torch.tensor([[keys - 1]])
    body = model.model

    def heads(x: Any) -> Any:
        return x.view(batch, 1, -1, config.head_dim).transpose(1, 2)

    def call() -> None:
        x = body.embed_tokens(tokens)
        rotation = body.rotary_emb(x, place)
        for layer, past in zip(body.layers, cache, strict=True):
            own, seen = layer.self_attn, layer.input_layernorm(x)
            query, key, value = (heads(it(seen)) for it in (own.q_proj, own.k_proj, own.v_proj))
            query, key = apply_rotary_pos_emb(query, key, *rotation)
            past[0, :, :, -1:], past[1, :, :, -1:] = key, value
            attended = scaled_dot_product_attention(query, *past, enable_gqa=True)
            x = x + own.o_proj(attended.transpose(1, 2).flatten(2))
            x = x + layer.mlp(layer.post_attention_layernorm(x))
        tokens.copy_(model.lm_head(body.norm(x)).argmax(-1))

    return Work(inference(call))


PYTORCH: Rows = {"llama-1b-batch": step, "llama-1b-long": step}
GRAPHED: Rows = {name: graphed(row) for name, row in PYTORCH.items()}
NUMPY: Rows = {}
