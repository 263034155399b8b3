#!/usr/bin/env python3
"""Compares the `embed` example with transformers, on a model folder and some devices.

    scripts/compare_embeddings.py target/release/examples/embed MODEL_DIR --device opencl

Prints each device's largest difference, and fails if one is above 1e-4. Needs no network.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

TOLERANCE = 1e-4

SENTENCES = [
    "The cat sleeps on the warm windowsill.",
    "A kitten naps in the sun.",
    "Interest rates rose by 0.25% on Tuesday, surprising almost nobody who follows the bank.",
    "",
    "Où est la bibliothèque ? 東京は大きい都市です。 Привет, МИР 🙂",
    "  Spaces,\ttabs and\nline breaks  ",
    " ".join(f"This is clause {number} of a text that passes the limit;" for number in range(70)),
]


def pooled(states: Any, mask: Any) -> Any:
    """The mean of each sequence's states without its padding, normalised."""
    weights = mask.unsqueeze(-1).to(states.dtype)
    return torch.nn.functional.normalize((states * weights).sum(1) / weights.sum(1), dim=-1)


def embeddings(folder: Path, sentences: list[str]) -> Any:
    """What sentence-transformers computes, on the CPU in f32."""
    model = AutoModel.from_pretrained(folder, local_files_only=True).float().eval()
    tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True)
    settings = json.loads((folder / "sentence_bert_config.json").read_text("utf-8"))
    batch = tokenizer(
        [sentence.strip() for sentence in sentences],
        padding=True,
        truncation=True,
        max_length=settings["max_seq_length"],
        return_tensors="pt",
    )
    with torch.no_grad():
        return pooled(model(**batch).last_hidden_state, batch["attention_mask"])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", help="a build of the embed example")
    parser.add_argument("model", type=Path, help="a sentence-transformers model's folder")
    parser.add_argument("--device", action="append", help="may be repeated (default: all backends)")
    arguments = parser.parse_args()

    expected = embeddings(arguments.model, SENTENCES)
    command = [arguments.binary, "--json", "--model", str(arguments.model), *SENTENCES]
    passed = []
    for device in arguments.device or ["cpu", "opencl", "wgpu"]:
        environment = os.environ | {"TWINSOR_DEVICE": device}
        done = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=False)
        if done.returncode != 0:
            print(f"{device}: FAILED with status {done.returncode}", flush=True)
            passed.append(False)
            continue
        # JSON has no NaN, so one arrives as null.
        got = torch.tensor(json.loads(done.stdout.replace(b"null", b"NaN")))
        worst = (got - expected).abs().max().item() if got.shape == expected.shape else float("inf")
        passed.append(worst <= TOLERANCE)
        verdict = "ok" if passed[-1] else "FAILED"
        print(f"{device}: largest difference {worst:.1e}, {verdict}", flush=True)
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
