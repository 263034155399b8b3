"""Whole networks with random parameters: the peers of cli/src/bench/rows/networks.

They are torchvision's and transformers' own, run as a careful user would: in inference mode, with
cuDNN free to time its algorithms, and in whichever memory format is faster.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from .graphs import captured, graphed
from .work import Call, Record, Rows, Work, torch_dtype

DEVICE = "cuda"


def inference(call: Call) -> Call:
    import torch

    wrapped: Call = torch.inference_mode()(call)
    return wrapped


def minilm(record: Record) -> Work:
    import torch
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    config = BertConfig.from_dict(sizes | {"num_attention_heads": 12})
    model = BertModel(config, add_pooling_layer=False).to(DEVICE, torch_dtype(record)).eval()
    tokens = torch.randint(config.vocab_size, record["sizes"], device=DEVICE)
    return Work(inference(lambda: model(tokens).last_hidden_state))


def in_both_formats(model: Any, record: Record, job: Callable[[Any, Any], Call]) -> Work:
    """A `job` on a network and its images, with their channels first and with them last."""
    import torch

    torch.backends.cudnn.benchmark = True
    batch, side = record["sizes"]
    images = torch.randn(batch, 3, side, side, dtype=torch_dtype(record), device=DEVICE)
    model = model.to(DEVICE, images.dtype)
    last = [it.to(memory_format=torch.channels_last) for it in (copy.deepcopy(model), images)]
    return Work(job(model, images), alternatives=[job(*last)])


def resnet50(record: Record) -> Work:
    from torchvision import models

    def job(model: Any, images: Any) -> Call:
        return inference(lambda: model(images))

    return in_both_formats(models.resnet50().eval(), record, job)


def resnet18_train(record: Record, capturable: bool = False) -> Work:
    import torch
    from torchvision import models

    def job(model: Any, images: Any) -> Call:
        optimizer = torch.optim.AdamW(model.parameters(), fused=True, capturable=capturable)
        labels = torch.randint(1000, (len(images),), device=DEVICE)

        def step() -> None:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()

        return step

    return in_both_formats(models.resnet18().train(), record, job)


def gpt2_and_prompt(record: Record) -> tuple[Any, Any]:
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    # With no token that ends a text, `generate` neither stops early nor has to look for one.
    model = GPT2LMHeadModel(GPT2Config(eos_token_id=None))
    prompt = torch.randint(model.config.vocab_size, (1, record["sizes"][0]))
    return model.to(DEVICE, torch_dtype(record)).eval(), prompt


def gpt2_decode(record: Record) -> Work:
    import torch

    (model, prompt), count = gpt2_and_prompt(record), record["sizes"][1]

    def generate() -> object:
        tokens = prompt.to(DEVICE)
        mask = torch.ones_like(tokens)
        text = model.generate(tokens, attention_mask=mask, max_new_tokens=count, do_sample=False)
        return text[0, tokens.shape[1] :].tolist()

    return Work(inference(generate), units=count)


def gpt2_graphed(record: Record) -> Work:
    """`generate` cannot be captured, so this runs the same layers over a cache of fixed size, with
    one graph for the prompt and one for a step."""
    import torch

    (model, prompt), (length, count) = gpt2_and_prompt(record), record["sizes"]
    body, heads = model.transformer, model.config.n_head
    places = torch.arange(length + count, device=DEVICE)
    text, latest = torch.zeros_like(places), torch.zeros_like(places[:1])
    shape = (len(body.h), 2, 1, heads, len(places), model.config.n_embd // heads)
    cache = torch.zeros(shape, dtype=model.dtype, device=DEVICE)

    def extend(at: Any) -> None:
        """Reads the text at these places, and writes the token that follows."""
        x = (body.wte(text[at]) + body.wpe(at))[None]
        mask = torch.where(places <= at[:, None], 0.0, -torch.inf).to(x.dtype)
        for block, past in zip(body.h, cache, strict=True):
            parts = block.attn.c_attn(block.ln_1(x)).view(1, len(at), 3, heads, -1)
            parts = parts.permute(2, 0, 3, 1, 4)
            past.index_copy_(3, at, parts[1:])
            attended = torch.nn.functional.scaled_dot_product_attention(parts[0], *past, mask)
            x = x + block.attn.c_proj(attended.transpose(1, 2).flatten(2))
            x = x + block.mlp(block.ln_2(x))
        latest.copy_(at[-1:] + 1)
        text.index_copy_(0, latest, model.lm_head(body.ln_f(x[:, -1])).argmax(-1))

    start = captured(inference(lambda: extend(places[:length])))
    # The bound keeps the calls that warm the graph up inside the text.
    step = captured(inference(lambda: extend(latest.clamp(max=len(places) - 2))))

    def generate() -> object:
        text[:length] = prompt[0]
        start()
        for _ in range(count - 1):
            step()
        return text[length:].tolist()

    return Work(generate, units=count)


PYTORCH: Rows = {
    "gpt2-decode": gpt2_decode,
    "minilm-b1": minilm,
    "minilm-b64": minilm,
    "resnet50-b1": resnet50,
    "resnet50-b32": resnet50,
    "resnet50-b32-f16": resnet50,
    "resnet18-train": resnet18_train,
}
GRAPHED: Rows = {
    "gpt2-decode": gpt2_graphed,
    "minilm-b1": graphed(minilm),
    "minilm-b64": graphed(minilm),
    "resnet50-b1": graphed(resnet50),
    "resnet50-b32": graphed(resnet50),
    "resnet50-b32-f16": graphed(resnet50),
    "resnet18-train": graphed(partial(resnet18_train, capturable=True)),
}
NUMPY: Rows = {}
