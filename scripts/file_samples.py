#!/usr/bin/env python3
"""Tensor files, both ways.

`write` makes the samples of tests/files with NumPy and PyTorch. `check FOLDER` reads the copies
that Twinsor has saved of them there, and compares them with the samples:

    TWINSOR_TEST_COPIES=/tmp/copies cargo test --test files copies
    scripts/file_samples.py check /tmp/copies
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file

SAMPLES = Path(__file__).parent.parent / "tests" / "files" / "samples"
CODES = ["b1", "u1", "i1", "u2", "i2", "i4", "u4", "i8", "f2", "f4", "f8"]
INDEX = "model.safetensors.index.json"


def counting(code: str) -> Any:
    """From -5 on in steps of 3, but from 0 if unsigned; for bool, whether that is odd."""
    numbers = 3 * np.arange(24).reshape(2, 3, 4) - (0 if "u" in code else 5)
    return (numbers % 2 if "b" in code else numbers).astype(code)


def arrays() -> dict[str, Any]:
    plain = {np.dtype(code).name: counting(code) for code in CODES}
    turned = {f"big/{np.dtype(code).name}": counting(">" + code) for code in CODES[3:]}
    odd = {
        "fortran": np.asfortranarray(counting("f4")),
        "scalar": np.float64(0.1),
        "empty": np.zeros((0, 3), "f4"),
        "größe": counting("i4"),
    }
    return plain | turned | odd


def tensors() -> dict[str, torch.Tensor]:
    names = [name for name in arrays() if not name.startswith("big/")]
    made = {name: torch.tensor(np.array(arrays()[name], order="C")) for name in names}
    return made | {"bfloat16": made["float32"].bfloat16()}


def write() -> None:
    np.savez(SAMPLES / "stored.npz", **arrays())
    np.savez_compressed(SAMPLES / "compressed.npz", **arrays())
    np.save(SAMPLES / "fortran-big-endian.npy", np.asfortranarray(counting(">f4")))
    with open(SAMPLES / "version-3.npy", "wb") as file:
        np.lib.format.write_array(file, counting("f4"), version=(3, 0))
    lacking: dict[str, Any] = {
        "huge": counting("u8"),
        "complex": counting("c8"),
        "text": np.array(["cat"]),
        "object": np.array([{}, None]),
        "record": np.zeros(2, [("x", "<f4")]),
        "date": np.array(["2020-01-01"], "datetime64[D]"),
        "float32": counting("f4"),
    }
    np.savez_compressed(SAMPLES / "lacking.npz", **lacking)
    save_file(tensors(), SAMPLES / "torch.safetensors", {"format": "pt"})
    torch.save({"x": torch.ones(1)}, SAMPLES / "pickle.pt")


def check(folder: Path) -> None:
    singles = {name: np.load(folder / f"{name.replace('/', '-')}.npy") for name in arrays()}
    for copies in singles, np.load(folder / "stored.npz"), np.load(folder / "compressed.npz"):
        assert sorted(copies) == sorted(arrays())
        for name, array in arrays().items():
            native = array.astype(array.dtype.newbyteorder("="))
            np.testing.assert_array_equal(copies[name], native, name, strict=True)

    places = json.loads((folder / INDEX).read_text("utf-8"))["weight_map"]
    assert len(set(places.values())) > 1
    sharded = {name: load_file(folder / shard)[name] for name, shard in places.items()}
    for loaded in load_file(folder / "torch.safetensors"), sharded:
        torch.testing.assert_close(loaded, tensors(), rtol=0, atol=0)
    print(f"NumPy {np.__version__} and PyTorch {torch.__version__} read every copy")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("write")
    commands.add_parser("check").add_argument("folder", type=Path)
    arguments = parser.parse_args()
    if arguments.command == "write":
        write()
    else:
        check(arguments.folder)
