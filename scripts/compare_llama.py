#!/usr/bin/env python3
"""Compares the Llama rows of `twinsor bench` with `llama-bench`, which must be on the path.

llama.cpp times GGUF files of the same sizes and formats, with random blocks, which this script
writes one at a time. Prints a Markdown table. A ratio above 1 means that Twinsor is faster.

    scripts/compare_llama.py target/release/twinsor --device opencl --device wgpu
"""

import argparse
import functools
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from llama.convert import TYPES, finish
from speed.command import run_json
from speed.table import figure

# The layers, the width, the width of the feed-forward networks, and whether the tables are tied.
SIZES = {"1b": (16, 2048, 8192, True), "8b": (32, 4096, 14336, False)}
VOCABULARY, HEADS, KEY_HEADS = 128256, 32, 8
# What each block begins with, as in cli/src/bench/rows/networks/llama.rs.
FACTORS = {"Q8_0": [2e-4], "Q4_0": [4e-3], "Q4_K": [1e-4, 7.5e-4]}
ROWS = {
    "llama-8b-q4_0": ("8b", "Q4_0"),
    "llama-8b-q4_k": ("8b", "Q4_K"),
    "llama-8b-prompt": ("8b", "Q4_K"),
    "llama-1b-f16": ("1b", "F16"),
    "llama-1b-q8_0": ("1b", "Q8_0"),
    "llama-1b-q4_k": ("1b", "Q4_K"),
}


def random_matrix(kind: str, rows: int, columns: int) -> Any:
    generator = np.random.default_rng(0)
    if kind == "F16":
        return (0.02 * generator.standard_normal((rows, columns), np.float32)).astype(np.float16)
    length, size = gguf.GGML_QUANT_SIZES[TYPES[kind]]
    blocks = generator.integers(0, 256, (rows, columns // length, size), np.uint8)
    factors = np.float16(FACTORS[kind]).view(np.uint8)
    blocks[:, ::2, : len(factors)] = factors
    blocks[:, 1::2, : len(factors)] = (-np.float16(FACTORS[kind])).view(np.uint8)
    return blocks.reshape(rows, -1)


def write_model(path: Path, size: str, kind: str) -> None:
    layers, width, inner, is_tied = SIZES[size]
    writer, keys = gguf.GGUFWriter(path, "llama"), width // HEADS * KEY_HEADS
    writer.add_block_count(layers)
    writer.add_context_length(32768)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(inner)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("none")

    tables = ["token_embd"] if is_tied else ["token_embd", "output"]
    matrices, norms = {name: (VOCABULARY, width) for name in tables}, ["output_norm"]
    outputs = {"attn_q": width, "attn_k": keys, "attn_v": keys, "attn_output": width}
    outputs |= {"ffn_gate": inner, "ffn_up": inner}
    for layer in range(layers):
        matrices |= {f"blk.{layer}.{name}": (rows, width) for name, rows in outputs.items()}
        matrices[f"blk.{layer}.ffn_down"] = (width, inner)
        norms += [f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"]
    matrix = functools.cache(random_matrix)
    for name, shape in matrices.items():
        writer.add_tensor(f"{name}.weight", matrix(kind, *shape), raw_dtype=TYPES[kind])
    for name in norms:
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    finish(writer)


def time_peer(model: Path, sizes: list[int], timeout: float) -> tuple[float, str]:
    """Its tokens/s without its first run, and what it ran on."""
    prompt, new = (sizes[1], 0) if len(sizes) == 2 else (0, sizes[2])
    options = f"-ngl 99 -fa 1 -r 6 -o json -p {prompt} -n {new}".split()
    tests = run_json(["llama-bench", "-m", str(model), *options], timeout)
    if not tests:
        raise SystemExit("error: llama-bench failed")
    return statistics.median(tests[0]["samples_ts"][1:]), tests[0]["gpu_info"] or "CPU"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", help="a release build of the twinsor command")
    parser.add_argument("--device", action="append", help="may be repeated (default: opencl)")
    parser.add_argument("--filter", default="", help="only the rows with this in their names")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each run")
    arguments = parser.parse_args()
    devices = arguments.device or ["opencl"]
    columns = [f"{device}, tokens/s | ratio" for device in devices]
    print(f"| row | llama.cpp's device | llama.cpp, tokens/s | {' | '.join(columns)} |")
    print("| --- | --- |" + " ---: |" * (1 + 2 * len(devices)))
    for row in (row for row in ROWS if arguments.filter in row):
        command = [arguments.binary, "bench", "--json", "--filter", row, "--device"]
        records = [run_json([*command, device], arguments.timeout) for device in devices]
        if not all(record and not record[0]["error"] for record in records):
            raise SystemExit(f"error: {row} failed")
        with tempfile.TemporaryDirectory() as folder:
            write_model(model := Path(folder, "model.gguf"), *ROWS[row])
            peer, hardware = time_peer(model, records[0][0]["sizes"], arguments.timeout)
        rates = [1000 / record[0]["median_ms"] for record in records]
        cells = [f"{figure(rate)} | {rate / peer:.2f}" for rate in rates]
        print(f"| {row} | {hardware} | {figure(peer)} | {' | '.join(cells)} |", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
