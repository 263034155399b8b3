"""A small model in ONNX's text syntax, with its inputs, and the answers of ONNX Runtime."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser
from onnx.reference import ReferenceEvaluator

RANDOM = np.random.default_rng(0)

# A share of the largest output, for the sums whose terms cancel.
ROUNDING = 2e-6

# ONNX Runtime lacks these, so ONNX's reference implementation answers.
ONLY_IN_REFERENCE = ["CausalConvWithState"]


@dataclass(frozen=True)
class Case:
    """Arrays whose names are in capitals are constants. The outputs are `y`, `y1` and so on."""

    name: str
    body: str
    arrays: dict[str, Any]
    opset: int = 21
    functions: list[str] = field(default_factory=list)

    def at(self, opset: int) -> "Case":
        return replace(self, opset=opset)

    def calling(self, *functions: str) -> "Case":
        return replace(self, functions=list(functions))

    def inputs(self) -> dict[str, Any]:
        return {name: np.asarray(x) for name, x in self.arrays.items() if not name.isupper()}

    def model(self) -> Any:
        graph = parser.parse_graph(f"g () => () {{ {self.body} }}")
        for name, array in self.arrays.items():
            if isinstance(array, onnx.TensorProto):
                graph.initializer.append(array)
            elif name.isupper():
                graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        for name, array in self.inputs().items():
            dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
            sizes = [f"{name}_{axis}" for axis in range(array.ndim)]
            graph.input.append(helper.make_tensor_value_info(name, dtype, sizes))
        made = [name for node in graph.node for name in node.output]
        outputs = sorted(name for name in made if name.rstrip("0123456789") == "y")
        graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        domains = [("", self.opset), ("com.microsoft", 1), ("local", 1)]
        return helper.make_model(
            graph,
            ir_version=10,
            opset_imports=[helper.make_opsetid(*domain) for domain in domains],
            functions=[parser.parse_function(text) for text in self.functions],
        )

    def files(self) -> dict[str, bytes]:
        model, options = self.model().SerializeToString(), onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        if any(op in self.body for op in ONLY_IN_REFERENCE):
            answers = ReferenceEvaluator(self.model()).run(None, self.inputs())
        else:
            answers = onnxruntime.InferenceSession(model, options).run(None, self.inputs())
        files = {"model.onnx": model, "tolerance.txt": str(ROUNDING).encode()}
        for kind, arrays in [("input", self.inputs().values()), ("output", answers)]:
            for index, array in enumerate(arrays):
                encoded = numpy_helper.from_array(array).SerializeToString()
                files[f"test_data_set_0/{kind}_{index}.pb"] = encoded
        return files


def case(name: str, body: str, /, **arrays: Any) -> Case:
    return Case(name, body, arrays)


def real(*shape: int, low: float = -2, high: float = 2) -> Any:
    return RANDOM.uniform(low, high, shape).astype(np.float32)


def positive(*shape: int) -> Any:
    return real(*shape, low=0.5, high=1.5)


def whole(low: int, high: int, *shape: int, dtype: Any = np.int64) -> Any:
    return RANDOM.integers(low, high, shape).astype(dtype)


def u8(*shape: int) -> Any:
    return whole(0, 256, *shape, dtype=np.uint8)


def i8(*shape: int) -> Any:
    """Of 7 bits, for which no CPU's sums of pairs saturate."""
    return whole(-64, 64, *shape, dtype=np.int8)


def f32(values: Any) -> Any:
    return np.array(values, np.float32)
