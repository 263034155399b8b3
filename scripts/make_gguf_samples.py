#!/usr/bin/env python3
"""Writes the GGUF files of tests/files/samples, with the `gguf` package and its own answers."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np

FOLDER = Path(__file__).parent.parent / "tests" / "files" / "samples"
TYPES = gguf.GGMLQuantizationType
FORMATS = "Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS"


def finish(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def random_blocks(kind: Any, generator: Any) -> Any:
    """Any bytes whose weights are finite, in rows of several blocks."""
    length, size = gguf.GGML_QUANT_SIZES[kind]
    shape = (5, 3 * size) if length == 32 else (2, 2 * size)
    while True:
        blocks = generator.integers(0, 256, shape, np.uint8)
        with np.errstate(invalid="ignore"):
            if np.isfinite(gguf.dequantize(blocks, kind)).all():
                return blocks


def write_blocks() -> None:
    writer, generator = gguf.GGUFWriter(FOLDER / "blocks.gguf", "none"), np.random.default_rng(0)
    for name in FORMATS.split():
        blocks = random_blocks(TYPES[name], generator)
        writer.add_tensor(name, blocks, raw_dtype=TYPES[name])
        writer.add_tensor(f"{name}.weights", gguf.dequantize(blocks, TYPES[name]))

    # With a block of zeros, one whose extremes tie, and one of ties between levels.
    floats = generator.standard_normal((4, 96), np.float32)
    floats[0, :32], floats[1, :2], floats[2, :32] = 0, (-9, 9), np.arange(32) + 0.5
    floats[2, 0] = 127
    writer.add_tensor("floats", floats)
    for kind in (TYPES.Q8_0, TYPES.Q4_0):
        writer.add_tensor(f"floats.{kind.name}", gguf.quantize(floats, kind), raw_dtype=kind)
    finish(writer)


def write_split() -> None:
    writer = gguf.GGUFWriter(FOLDER / "split.gguf", "none", split_max_tensors=2)
    for name in ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"):
        limits = np.iinfo(name)
        getattr(writer, f"add_{name}")(name, int(limits.min or limits.max))
    writer.add_float32("float32", 0.5)
    writer.add_float64("float64", 0.1)
    writer.add_bool("bool", True)
    writer.add_string("string", "naïve 東京")
    writer.add_array("array", [["a"], ["b", "c"]])

    counting = np.arange(6).reshape(2, 3)
    writer.add_tensor("half", counting.astype(np.float16))
    writer.add_tensor("integers", counting.astype(np.int32))
    brain = gguf.quantize(counting.astype(np.float32), TYPES.BF16)
    writer.add_tensor("brain", brain, raw_dtype=TYPES.BF16)
    writer.add_tensor("lacking", np.zeros((1, 66), np.uint8), raw_dtype=TYPES.IQ2_XXS)
    finish(writer)


if __name__ == "__main__":
    write_blocks()
    write_split()
