#!/usr/bin/env python3
"""Writes tests/networks/answers.safetensors: what PyTorch's layers, optimisers and schedules give.

A tensor is named CASE/KIND.NAME. The tests build the same layers, load `state`, and compare.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import cast

import torch
from safetensors.torch import save_file
from torch import Tensor, nn, optim
from torch.nn.functional import cross_entropy
from torch.optim import lr_scheduler

FILE = Path(__file__).parent.parent / "tests" / "networks" / "answers.safetensors"
STEPS = 20

answers: dict[str, Tensor] = {}


def keep(case: str, kind: str, tensors: Iterable[tuple[object, Tensor | None]]) -> None:
    for name, tensor in tensors:
        assert tensor is not None, f"{case} has no {kind} for {name}"
        stored = tensor.detach().contiguous().clone()
        # Not every device has i64, which batch norm's count alone must keep.
        is_index = stored.dtype == torch.int64 and kind == "input"
        answers[f"{case}/{kind}.{name}"] = stored.int() if is_index else stored


def flattened(value: Tensor | tuple | None) -> list[Tensor]:  # type: ignore[type-arg]
    if isinstance(value, tuple):
        return [tensor for item in value for tensor in flattened(item)]
    return [] if value is None else [value]


def layer(
    case: str,
    module: nn.Module,
    *given: Sequence[int] | Tensor,
    call: Callable[..., Tensor] | None = None,
    training: bool = True,
) -> None:
    """One pass there and back, from inputs or their shapes."""
    with torch.no_grad():
        # No bias stays 0 and no scale 1, where a mistake would not show.
        for tensor in module.state_dict().values():
            tensor += torch.rand_like(tensor) / 4 if tensor.is_floating_point() else 7
    keep(case, "state", module.state_dict().items())
    inputs = [x if isinstance(x, Tensor) else torch.randn(x, requires_grad=True) for x in given]
    module.train(training)
    outputs = flattened(call(module, *inputs) if call else module(*inputs))
    seeds = [torch.randn(output.shape) for output in outputs]
    torch.autograd.backward(outputs, seeds)

    keep(case, "input", enumerate(inputs))
    keep(case, "output", enumerate(outputs))
    keep(case, "seed", enumerate(seeds))
    keep(case, "gradient", ((i, x.grad) for i, x in enumerate(inputs) if x.requires_grad))
    keep(case, "gradient", ((name, p.grad) for name, p in module.named_parameters()))
    keep(case, "after", module.named_buffers())


def feed_forward_layers() -> None:
    tokens = torch.tensor([[1, 4, 0], [2, 1, 4]])
    layer("linear", nn.Linear(5, 3), (2, 4, 5))
    layer("linear-bare", nn.Linear(5, 3, bias=False), (5,))
    layer("embedding", nn.Embedding(5, 3, padding_idx=1), tokens)
    table, head = nn.Embedding(5, 3), nn.Linear(3, 5)
    head.weight = table.weight
    layer("tied", nn.Sequential(table, nn.Tanh(), head), tokens)

    layer("conv1d", nn.Conv1d(2, 3, 4, stride=2, padding=1, bias=False), (2, 2, 9))
    layer("conv2d", nn.Conv2d(4, 6, (3, 2), padding=1, dilation=(1, 2), groups=2), (2, 4, 5, 4))
    layer("conv3d", nn.Conv3d(2, 2, 2), (1, 2, 3, 3, 3))
    layer("transpose1d", nn.ConvTranspose1d(2, 3, 3, bias=False), (2, 2, 4))
    spread = nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2)
    layer("transpose2d", spread, (2, 4, 3, 2))
    layer("transpose3d", nn.ConvTranspose3d(2, 1, 2, stride=2), (1, 2, 2, 1, 2))
    pools = [nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2, 1), nn.AdaptiveMaxPool2d(3)]
    layer("pools", nn.Sequential(*pools, nn.AdaptiveAvgPool2d((2, 1))), (1, 2, 9, 9))

    layer("batch-norm", nn.BatchNorm2d(3, eps=1e-2, momentum=0.3), (2, 3, 2, 4))
    layer("batch-norm-eval", nn.BatchNorm2d(3), (2, 3, 2, 4), training=False)
    layer("batch-norm-bare", nn.BatchNorm1d(3, affine=False), (6, 3))
    layer("layer-norm", nn.LayerNorm([2, 4]), (3, 2, 4))
    layer("layer-norm-bare", nn.LayerNorm(4, eps=1e-2, bias=False), (3, 4))
    layer("group-norm", nn.GroupNorm(2, 6), (2, 6, 3))
    layer("rms-norm", nn.RMSNorm(6), (2, 3, 6))


def sequence_layers() -> None:
    later = torch.ones(5, 5, dtype=torch.bool).triu(1)
    layer(
        "self-attention",
        nn.MultiheadAttention(8, 2, batch_first=True),
        (2, 5, 8),
        call=lambda attend, x: attend(x, x, x, attn_mask=later, need_weights=False),
    )
    layer(
        "cross-attention",
        nn.MultiheadAttention(8, 4, bias=False, batch_first=True),
        *[(2, 3, 8), (2, 4, 8), (2, 4, 8)],
        torch.tensor([[True, True, True, True], [True, False, True, False]]),
        call=lambda attend, q, k, v, seen: attend(q, k, v, ~seen, need_weights=False),
    )

    steps, state = (2, 5, 3), (4, 2, 4)
    layer("rnn", nn.RNN(3, 4, 2, batch_first=True, bidirectional=True), steps, state)
    layer("rnn-relu", nn.RNN(3, 4, nonlinearity="relu", batch_first=True), steps)
    layer("gru", nn.GRU(3, 4, 2, batch_first=True, bidirectional=True), steps, state)
    layer("lstm-bare", nn.LSTM(3, 4, bias=False, batch_first=True), steps)
    lstm = nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True)
    layer("lstm", lstm, steps, state, state, call=lambda run, x, h, c: run(x, (h, c)))


def optimisers() -> None:
    """Six steps from one start, on the same gradients. They shrink, so that AMSGrad differs."""
    start, gradients = torch.randn(7), torch.randn(6, 7) * 0.4 ** torch.arange(6)[:, None]
    keep("optimisers", "input", [("start", start), ("gradients", gradients)])
    rules: dict[str, Callable[[list[Tensor]], optim.Optimizer]] = {
        "sgd": partial(optim.SGD, lr=0.1),
        "momentum": partial(optim.SGD, lr=0.1, momentum=0.9, dampening=0.2, weight_decay=0.05),
        "nesterov": partial(optim.SGD, lr=0.1, momentum=0.8, nesterov=True),
        "adam": partial(optim.Adam, lr=0.1),
        "adam-decay": partial(optim.Adam, lr=0.1, betas=(0.4, 0.9), eps=0.01, weight_decay=0.3),
        "amsgrad": partial(optim.Adam, lr=0.1, betas=(0.9, 0.5), amsgrad=True),
        "adamw": partial(optim.AdamW, lr=0.1),
    }
    for name, rule in rules.items():
        param = start.clone()
        optimiser = rule([param])
        for gradient in gradients:
            param.grad = gradient.clone()
            optimiser.step()
        keep("optimisers", "output", [(name, param)])


def schedules() -> None:
    def warmed(optimiser: optim.Optimizer) -> lr_scheduler.LRScheduler:
        rise = lr_scheduler.LinearLR(optimiser, 0.1, total_iters=4)
        fall = lr_scheduler.CosineAnnealingLR(optimiser, 8)
        return lr_scheduler.SequentialLR(optimiser, [rise, fall], [4])

    makers: dict[str, Callable[[optim.Optimizer], lr_scheduler.LRScheduler]] = {
        "step": partial(lr_scheduler.StepLR, step_size=5, gamma=0.3),
        "cosine": partial(lr_scheduler.CosineAnnealingLR, T_max=12, eta_min=0.05),
        "warmup": warmed,
        "custom": partial(lr_scheduler.LambdaLR, lr_lambda=lambda step: 1 / (1 + step)),
    }
    for name, make in makers.items():
        optimiser = optim.SGD([torch.zeros(1)], lr=0.5)
        schedule, rates = make(optimiser), []
        for _ in range(13):
            rates.append(schedule.get_last_lr()[0])
            optimiser.step()
            schedule.step()
        keep("schedules", "output", [(name, torch.tensor(rates, dtype=torch.float64))])


class Speller(nn.Module):  # type: ignore[misc]  # mypy does not look into torch.
    def __init__(self) -> None:
        super().__init__()
        self.letters = nn.Embedding(7, 6)
        self.lstm = nn.LSTM(6, 8, 2, batch_first=True)
        self.head = nn.Linear(8, 7)

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.head(self.lstm(self.letters(tokens))[0])
        return logits.flatten(0, 1)


def training(case: str, model: nn.Module, batches: Tensor, labels: Tensor, limit: float) -> None:
    """Twenty AdamW steps over the batches in turn, with clipping and a cosine schedule."""
    keep(case, "state", model.state_dict().items())
    keep(case, "input", [("batches", batches), ("labels", labels)])
    optimiser = optim.AdamW(model.parameters(), lr=0.02, weight_decay=0.1)
    schedule = lr_scheduler.CosineAnnealingLR(optimiser, STEPS, 0.005)
    losses, norms = [], []
    for step in range(STEPS):
        optimiser.zero_grad()
        losses.append(
            cross_entropy(model(batches[step % len(batches)]), labels[step % len(labels)])
        )
        torch.autograd.backward(losses[-1])
        norms.append(nn.utils.clip_grad_norm_(model.parameters(), limit))
        optimiser.step()
        schedule.step()
    assert min(norms) < limit < max(norms), f"{case} must clip some steps and not others: {norms}"
    keep(case, "output", [("losses", torch.stack(losses)), ("norms", torch.stack(norms))])
    keep(case, "after", model.state_dict().items())


def networks() -> None:
    first = [nn.Conv2d(1, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU()]
    second = [nn.MaxPool2d(2), nn.Conv2d(4, 6, 3), nn.ReLU()]
    cnn = nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(24, 5))
    training("cnn", cnn, torch.randn(2, 8, 1, 8, 8), torch.randint(5, (2, 8)), 1.5)
    text = torch.randint(7, (2, 4, 6))
    training("speller", Speller(), text[..., :-1], text[..., 1:].flatten(1), 0.25)


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, 2, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(width, 32), nn.GELU(), nn.Linear(32, width))

    def forward(self, x: Tensor) -> Tensor:
        seen, later = self.first(x), torch.ones(x.shape[1], x.shape[1]).triu(1).bool()
        x = x + self.attention(seen, seen, seen, attn_mask=later)[0]
        return x + cast(Tensor, self.mlp(self.second(x)))


def fit(case: str, model: nn.Module, steps: int, loss: Callable[[int], Tensor]) -> None:
    """Plain AdamW steps on a loss that is given each step's number."""
    keep(case, "state", model.state_dict().items())
    optimiser, losses = optim.AdamW(model.parameters(), lr=0.005), []
    for step in range(steps):
        optimiser.zero_grad()
        losses.append(loss(step))
        torch.autograd.backward(losses[-1])
        optimiser.step()
    keep(case, "output", [("losses", torch.stack(losses))])


def gpt() -> None:
    ends = [nn.LayerNorm(16), nn.Linear(16, 11)]
    model = nn.Sequential(nn.Embedding(11, 16), Block(16), Block(16), *ends)
    text = torch.randint(11, (2, 4, 9))
    keep("gpt", "input", [("text", text)])

    def loss(step: int) -> Tensor:
        batch = text[step % 2]
        return cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())

    fit("gpt", model, 50, loss)


def second_derivatives() -> None:
    def slope(y: Tensor, x: Tensor) -> Tensor:
        return torch.autograd.grad(y.sum(), x, create_graph=True)[0]

    first = [nn.Conv2d(1, 3, 3, stride=2), nn.GroupNorm(1, 3), nn.LeakyReLU(0.2)]
    critic = nn.Sequential(*first, nn.Flatten(), nn.Linear(27, 1))
    images = torch.randn(4, 1, 7, 7, requires_grad=True)
    keep("penalty", "input", [("x", images)])

    def penalty(_: int) -> Tensor:
        scores: Tensor = critic(images)
        norms = slope(scores, images).square().sum((1, 2, 3)).sqrt()
        return scores.mean() + 10 * (norms - 1).square().mean()

    fit("penalty", critic, STEPS, penalty)

    field = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))
    points = torch.linspace(-2, 2, 12)[:, None].requires_grad_()
    keep("physics", "input", [("x", points)])

    def residual(_: int) -> Tensor:
        return (slope(slope(field(points), points), points) + points.sin()).square().mean()

    fit("physics", field, STEPS, residual)


if __name__ == "__main__":
    torch.manual_seed(0)
    feed_forward_layers()
    sequence_layers()
    optimisers()
    schedules()
    networks()
    gpt()
    second_derivatives()
    save_file(answers, FILE, {"torch": torch.__version__})
