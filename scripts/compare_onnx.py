#!/usr/bin/env python3
"""Compares `twinsor run` with ONNX Runtime, on published models and on PyTorch's exports.

    scripts/compare_onnx.py make FOLDER
    scripts/compare_onnx.py check FOLDER target/release/twinsor --device opencl --device wgpu

`make` downloads or exports each model, and saves inputs and ONNX Runtime's answers beside it.
`check` needs only NumPy. It prints each model's largest difference as a share of its largest
output, and fails above 1e-3. A quantized model may be as far from its float model's answers as
ONNX Runtime is, and a tenth more.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

TOLERANCE = 1e-3
RANDOM = np.random.default_rng(0)

Arrays = dict[str, Any]


@dataclass
class Subject:
    name: str
    write: Callable[[Path], object]
    inputs: Arrays
    float_model: str | None = None


def download(repository: str, file: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), path)


def normal(*shape: int) -> Any:
    return RANDOM.standard_normal(shape, np.float32)


def published() -> Iterator[Subject]:
    ids = RANDOM.integers(1000, 20000, (3, 37))
    mask = (np.arange(37) < np.array([[37], [20], [5]])).astype(np.int64)
    tokens = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    minilm = partial(partial, download, "Xenova/all-MiniLM-L6-v2")
    yield Subject("minilm", minilm("onnx/model.onnx"), tokens)
    yield Subject("minilm-quantized", minilm("onnx/model_quantized.onnx"), tokens, "minilm")

    whisper = partial(partial, download, "Xenova/whisper-tiny")
    audio = {"input_features": normal(1, 80, 3000) / 2}
    yield Subject("whisper-encoder", whisper("onnx/encoder_model.onnx"), audio)
    for name, length, past in [("first", 4, 0), ("cached", 1, 4)]:
        inputs = {
            "input_ids": ids[:1, :length],
            "encoder_hidden_states": normal(1, 1500, 384),
            "use_cache_branch": np.array([past > 0]),
        }
        for layer in range(4):
            for side, count in [("decoder", past), ("encoder", 1500 * (past > 0))]:
                for part in ("key", "value"):
                    inputs[f"past_key_values.{layer}.{side}.{part}"] = normal(1, 6, count, 64)
        yield Subject(f"whisper-decoder-{name}", whisper("onnx/decoder_model_merged.onnx"), inputs)

    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    phonemes = [1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 3, 0, 35, 0, 120, 0, 62, 0, 2]
    speech = {
        "input": np.array([phonemes]),
        "input_lengths": np.array([len(phonemes)]),
        "scales": np.array([0, 1, 0], np.float32),
    }
    yield Subject("piper", partial(download, "rhasspy/piper-voices", voice), speech)


def export(name: str, image: Any, dynamo: bool, path: Path) -> None:
    """Seeded weights. The batch norms have seen the image, so that activations keep a size."""
    import torch
    from torchvision import models

    torch.manual_seed(0)
    example = torch.from_numpy(image)
    if name == "ssdlite":
        settings = {"num_classes": 4, "score_thresh": 0.3, "detections_per_img": 20}
        model = models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, **settings)
    else:
        model = models.get_model(name)
    for module in model.eval().modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train().momentum = 1.0
        if isinstance(module, torch.nn.Linear) and not module.weight.any():
            module.reset_parameters()
    with torch.no_grad():
        model(torch.cat([example, example.flip(2), example.flip(3)]))
    torch.onnx.export(model.eval(), (example,), path, input_names=["image"], dynamo=dynamo)


def export_detr(image: Any, dynamo: bool, path: Path) -> None:
    import torch
    from transformers import DetrForObjectDetection

    model = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    torch.onnx.export(model, (torch.from_numpy(image),), path, input_names=["image"], dynamo=dynamo)


def exported() -> Iterator[Subject]:
    image, large = (RANDOM.random((1, 3, side, side), np.float32) for side in (224, 320))
    for exporter, dynamo in [("torchscript", False), ("dynamo", True)]:
        for name in ("resnet50", "mobilenet_v3_large", "vit_b_32"):
            write = partial(export, name, image, dynamo)
            yield Subject(f"{name}-{exporter}", write, {"image": image})
        yield Subject(f"detr-{exporter}", partial(export_detr, large, dynamo), {"image": large})
    # Dynamo cannot export its suppression of boxes.
    yield Subject("ssdlite-torchscript", partial(export, "ssdlite", large, False), {"image": large})


def make(folder: Path, only: str) -> None:
    import onnxruntime

    for subject in [*published(), *exported()]:
        if only not in subject.name:
            continue
        own = folder / subject.name
        own.mkdir(parents=True, exist_ok=True)
        subject.write(own / "model.onnx")
        session = onnxruntime.InferenceSession(own / "model.onnx")
        names = [output.name for output in session.get_outputs()]
        answers = dict(zip(names, session.run(None, subject.inputs), strict=True))
        np.savez(own / "inputs.npz", **subject.inputs)
        np.savez(own / "answers.npz", **answers)
        if subject.float_model:
            shutil.copyfile(folder / subject.float_model / "answers.npz", own / "float.npz")


def distance(got: Arrays, want: Arrays, norm: Callable[[Any], Any]) -> float:
    """The largest of any output, as a share of that output's own size."""
    worst = 0.0
    for name, wanted in want.items():
        if (got[name].shape, got[name].dtype) != (wanted.shape, wanted.dtype):
            return float("inf")
        if wanted.size:
            share = norm(got[name].astype(float) - wanted) / (norm(wanted.astype(float)) or 1)
            worst = max(worst, float(np.nan_to_num(share, nan=np.inf)))
    return worst


def check(folder: Path, only: str, binary: str, devices: list[str]) -> bool:
    passes = True
    for own in sorted(path for path in folder.iterdir() if only in path.name):
        want, norm, limit = np.load(own / "answers.npz"), lambda x: np.abs(x).max(), TOLERANCE
        if (own / "float.npz").exists():
            # One rounding that goes the other way moves the largest difference, so this is a mean.
            theirs, want, norm = want, np.load(own / "float.npz"), np.linalg.norm
            limit = 1.1 * distance(theirs, want, norm)
        for device in devices:
            with tempfile.TemporaryDirectory() as scratch:
                files = ["--inputs", own / "inputs.npz", "--outputs", f"{scratch}/outputs.npz"]
                command = [binary, "run", own / "model.onnx", "--device", device, *files]
                run = subprocess.run(list(map(str, command)), capture_output=True, text=True)
                found = np.inf if run.returncode else distance(np.load(files[-1]), want, norm)
            note = run.stderr.strip() if found > limit else ""
            print(f"{own.name:32} {device:14} {found:.2e} of {limit:.2e} {note}", flush=True)
            passes &= found <= limit
    return passes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=["make", "check"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("binary", nargs="?", default="target/release/twinsor")
    parser.add_argument("--device", action="append", help="default: opencl and wgpu")
    parser.add_argument("--filter", default="", help="only the models whose names contain this")
    options = parser.parse_args()
    if options.command == "make":
        make(options.folder, options.filter)
    else:
        specs = options.device or ["opencl", "wgpu"]
        sys.exit(not check(options.folder, options.filter, options.binary, specs))
