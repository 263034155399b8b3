"""Training steps: the peers of the `train-` rows, with autocast and the fused AdamW."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .graphs import graphed
from .work import Record, Rows, Work, torch_dtype

DEVICE = "cuda"

# The network, and what gives its logits, and their labels.
Task = tuple[Any, Callable[[], Any], Any]


def gpt2(sizes: list[int]) -> Task:
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, use_cache=False)
    config.activation_function = "gelu_pytorch_tanh"
    model = GPT2LMHeadModel(config).to(DEVICE)
    tokens = torch.randint(config.vocab_size, sizes, device=DEVICE)
    return model, lambda: model(tokens).logits, tokens.roll(-1, 1)


def lstm(sizes: list[int]) -> Task:
    import torch
    from torch import nn

    width, x = sizes[-1], torch.randn(sizes, device=DEVICE)
    model = nn.ModuleList([nn.LSTM(width, width, batch_first=True), nn.Linear(width, width)])
    labels = torch.randint(width, sizes[:-1], device=DEVICE)
    return model.to(DEVICE), lambda: model[1](model[0](x)[0]), labels


def mlp(sizes: list[int]) -> Task:
    import torch
    from torch import nn

    width, x = sizes[-1], torch.randn(sizes, device=DEVICE)
    square = partial(nn.Linear, width, width)
    model = nn.Sequential(square(), nn.ReLU(), square(), nn.ReLU(), square()).to(DEVICE)
    return model, lambda: model(x), torch.randint(width, sizes[:-1], device=DEVICE)


TASKS = {"train-gpt2-bf16": gpt2, "train-gpt2-f32": gpt2, "train-lstm": lstm, "train-mlp": mlp}


def steps(record: Record, capturable: bool = False, compiled: bool = False) -> Work:
    import torch

    model, logits, labels = TASKS[record["row"]](record["sizes"])
    optimizer = torch.optim.AdamW(model.train().parameters(), fused=True, capturable=capturable)
    dtype = torch_dtype(record)

    def loss() -> Any:
        with torch.autocast(DEVICE, dtype, enabled=dtype != torch.float32):
            return torch.nn.functional.cross_entropy(logits().flatten(0, -2), labels.flatten())

    forward = torch.compile(loss) if compiled else loss

    def step() -> None:
        optimizer.zero_grad()
        forward().backward()
        optimizer.step()

    return Work(step)


def attention(record: Record) -> Work:
    import torch
    from torch.nn.functional import scaled_dot_product_attention

    drawn = partial(torch.randn, record["sizes"], dtype=torch_dtype(record), device=DEVICE)
    leaves, gradient = [drawn(requires_grad=True) for _ in range(3)], drawn()

    def call() -> object:
        output = scaled_dot_product_attention(*leaves, is_causal=True)
        return torch.autograd.grad(output, leaves, gradient)

    return Work(call)


PYTORCH: Rows = {name: steps for name in TASKS} | {"train-attention": attention}
GRAPHED: Rows = {name: graphed(partial(steps, capturable=True)) for name in TASKS}
NUMPY: Rows = {}
