"""Cases for LSTM cells: PyTorch's answers, or for variants that it lacks those of the equations."""

import math
from collections.abc import Iterator

import torch
from case import Case, case, sample
from torch import Tensor
from torch.nn.functional import layer_norm

BATCH, INPUTS, HIDDEN, PROJECTED = 2, 3, 4, 2


def by_pytorch(input: Tensor, hidden: Tensor, cell: Tensor, **weights: Tensor) -> list[Tensor]:
    projection = PROJECTED if "weight_hr" in weights else 0
    lstm = torch.nn.LSTM(INPUTS, HIDDEN, proj_size=projection, dtype=input.dtype)
    lstm.load_state_dict({f"{name}_l0": weight for name, weight in weights.items()})
    _, state = lstm(input[None], (hidden[None], cell[None]))
    return [part[0].detach() for part in state]


def by_equations(
    input: Tensor, hidden: Tensor, cell: Tensor, clip: float = math.inf, **weights: Tensor
) -> list[Tensor]:
    """Those of the Android Neural Networks API's LSTM."""
    names = "ifgo" if len(weights["bias_ih"]) == 4 * HIDDEN else "fgo"
    sums = input @ weights["weight_ih"].T + hidden @ weights["weight_hh"].T
    biases = (weights["bias_ih"] + weights["bias_hh"]).split(HIDDEN)

    def gate(name: str, seen: Tensor) -> Tensor:
        place = names.index(name)
        x: Tensor = sums.split(HIDDEN, 1)[place]
        if "weight_ch" in weights and name != "g":
            x = x + weights["weight_ch"][names.replace("g", "").index(name)] * seen
        if "weight_ln" in weights:
            x = layer_norm(x, [HIDDEN], weights["weight_ln"][place], eps=1e-8)
        return torch.tanh(x + biases[place]) if name == "g" else torch.sigmoid(x + biases[place])

    kept = gate("f", cell)
    added = gate("i", cell) if "i" in names else 1 - kept
    cell = (kept * cell + added * gate("g", cell)).clamp(-clip, clip)
    output = gate("o", cell) * cell.tanh()
    if "weight_hr" in weights:
        output = (output @ weights["weight_hr"].T + weights["bias_hr"]).clamp(-clip, clip)
    return [output, cell]


def operands(gates: int, *further: str) -> dict[str, Tensor]:
    rows, outputs = gates * HIDDEN, PROJECTED if "weight_hr" in further else HIDDEN
    shapes = {
        "input": (BATCH, INPUTS),
        "hidden": (BATCH, outputs),
        "cell": (BATCH, HIDDEN),
        "weight_ih": (rows, INPUTS),
        "weight_hh": (rows, outputs),
        "bias_ih": (rows,),
        "bias_hh": (rows,),
        "weight_ch": (gates - 1, HIDDEN),
        "weight_ln": (gates, HIDDEN),
        "weight_hr": (outputs, HIDDEN),
        "bias_hr": (outputs,),
    }
    return {name: sample(*shapes[name], low=-1, high=1) for name in [*shapes][:7] + [*further]}


def cases() -> Iterator[Case]:
    yield case("lstm_cell", by_pytorch, **operands(4))
    yield case("lstm_cell", by_pytorch, **operands(4, "weight_hr"))
    yield case("lstm_cell", by_equations, **operands(4, "weight_ch"))
    everything = operands(3, "weight_ch", "weight_ln", "weight_hr", "bias_hr")
    yield case("lstm_cell", by_equations, **everything, clip=0.5)
