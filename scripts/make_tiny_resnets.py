#!/usr/bin/env python3
"""Writes models/tests/tiny-resnet18 and tiny-resnet50: narrow seeded networks with the answers that
timm gives for them, and a few pictures with the inputs that it makes of those."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from compare_models import Image, timm, timm_input
from safetensors.torch import save_file

TESTS = Path(__file__).parent.parent / "models" / "tests"

CLASSES = 7
SHAPE = {"layers": [1, 2, 1, 1], "channels": [4, 4, 6, 8]}
PREPROCESSING = {
    "input_size": [3, 20, 20],
    "crop_pct": 0.85,
    "interpolation": "bicubic",
    "mean": [0.485, 0.456, 0.406],
    "std": [0.229, 0.224, 0.225],
}
EXIF_ORIENTATION, QUARTER_TURN = 0x0112, 6


def write_network(architecture: str) -> None:
    folder = TESTS / f"tiny-{architecture}"
    folder.mkdir(parents=True, exist_ok=True)
    model = timm.create_model(architecture, num_classes=CLASSES, **SHAPE)
    for name, value in model.state_dict().items():
        if value.dim() == 1:
            is_scale = name.endswith(("weight", "running_var"))
            value.copy_(torch.rand(value.shape) - 0.5 + is_scale)
        elif value.dim() > 1:
            value.normal_(std=value[0].numel() ** -0.5)
    # Rounded to f16 first, so that the file can be half as large.
    save_file(model.half().state_dict(), folder / "model.safetensors")
    config = {
        "architecture": architecture,
        "num_classes": CLASSES,
        "label_names": [f"kind {number}" for number in range(CLASSES)],
        "model_args": SHAPE,
        "pretrained_cfg": PREPROCESSING,
    }
    (folder / "config.json").write_text(json.dumps(config) + "\n", "utf-8")

    images, labels = torch.randn(2, 3, 37, 34).half(), torch.tensor([5, 0])
    logits = model.double().eval()(images.double()).detach()
    loss = torch.nn.functional.cross_entropy(model.train()(images.double()), labels)
    loss.backward()
    answers = {
        "images": images,
        "labels": labels.int(),
        "logits": logits.float(),
        "loss": loss.detach().float(),
        "gradient": model.bn1.weight.grad.float(),
    }
    save_file(answers, folder / "answers.safetensors")


def waves(width: int, height: int, mode: str) -> Any:
    y, x, channel = np.mgrid[:height, :width, :4]
    levels = 128 + 100 * np.sin(x / (3 + channel) + y / (7 - channel) + channel)
    return Image.fromarray(levels.astype(np.uint8)).convert(mode)


def write_pictures(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = QUARTER_TURN
    waves(48, 31, "RGB").save(folder / "turned.jpg", exif=exif, quality=95, subsampling=0)
    waves(25, 40, "L").save(folder / "grey.png")
    waves(30, 26, "RGBA").save(folder / "alpha.png")
    waves(12, 9, "RGB").convert("P").save(folder / "palette.png")
    waves(23, 23, "RGB").save(folder / "misnamed.jpg", "PNG")
    paths = sorted([*folder.glob("*.jpg"), *folder.glob("*.png")])
    inputs = {path.name: timm_input(path, PREPROCESSING).half() for path in paths}
    save_file(inputs, folder / "inputs.safetensors")
    cropped = {
        f"{mode}/{name}": timm_input(folder / name, PREPROCESSING | {"crop_mode": mode}).half()
        for mode in ["squash", "border"]
        for name in ["grey.png", "palette.png"]
    }
    save_file(cropped, folder / "crop-modes.safetensors")


def main() -> None:
    torch.manual_seed(0)
    write_network("resnet18")
    write_network("resnet50")
    write_pictures(TESTS / "tiny-resnet50" / "pictures")


if __name__ == "__main__":
    main()
