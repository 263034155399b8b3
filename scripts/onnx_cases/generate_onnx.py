"""Writes onnx/tests/cases.zip. It needs the packages onnx and onnxruntime."""

import zipfile
from pathlib import Path

import onnx_graphs
import onnx_layers
import onnx_quantized
import onnx_tensors

ARCHIVE = Path(__file__).resolve().parents[2] / "onnx/tests/cases.zip"

if __name__ == "__main__":
    modules = (onnx_tensors, onnx_layers, onnx_quantized, onnx_graphs)
    with zipfile.ZipFile(ARCHIVE, "w") as archive:
        for case in (case for module in modules for case in module.cases()):
            try:
                files = case.files()
            except Exception as error:
                raise SystemExit(f"{case.name}: {error}") from error
            for name, contents in files.items():
                # An entry without a date keeps the archive the same from run to run.
                entry = zipfile.ZipInfo(f"{case.name}/{name}")
                archive.writestr(entry, contents, zipfile.ZIP_DEFLATED)
