"""Score with an ONNX graph, under onnxruntime."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError
from fairast_scale.model.user.base import UserModel, damaged, not_binary
from fairast_scale.model.user.inputs import Binding, Input, library

_BATCH_ROWS = 50_000
_TYPES = {"float": "float32", "double": "float64", "string": "object"}
"""NumPy's name for each of ONNX's types, where they differ."""


@dataclass(frozen=True)
class _Tensor:
    """One input of the graph, and the columns that fill it."""

    name: str
    dtype: str
    rank: int
    inputs: Sequence[Input]

    def fill(self, rows: pa.Table) -> Any:
        cells = np.column_stack([self._read(each, rows) for each in self.inputs])
        return cells if self.rank > 1 else cells[:, 0]

    def _read(self, source: Input, rows: pa.Table) -> Any:
        if self.dtype == "object":
            indices, values = source.distinct(rows)
            blank = next((each for each in ("", "nan", "None") if each in (source.categories or ())), "")
            return np.array([blank if source.is_missing(each) else str(each) for each in values], object)[indices]
        cells = source.read(rows)
        if np.dtype(self.dtype).kind != "f" and not (cells == np.floor(cells)).all():
            raise InputError(
                f"The model takes {source.column!r} as whole numbers, but the table has missing or fractional ones. "
                "Leave those rows out with --where."
            )
        return cells.astype(self.dtype)


@dataclass(eq=False)
class OnnxModel(UserModel):
    graph: bytes
    tensors: Sequence[_Tensor]
    output: str

    @property
    def columns(self) -> list[str]:
        return [each.column for tensor in self.tensors for each in tensor.inputs]

    def scores(self, rows: pa.Table) -> Any:
        batches = range(0, len(rows), _BATCH_ROWS)
        return np.concatenate([self._score(rows.slice(start, _BATCH_ROWS)) for start in batches])

    def _score(self, rows: pa.Table) -> Any:
        session, feed = _session(self.graph), {tensor.name: tensor.fill(rows) for tensor in self.tensors}
        try:
            [found] = session.run([self.output], feed)
        except Exception as error:  # onnxruntime's errors share no base class.
            raise InputError(f"The model {self.origin} cannot score these rows: {error}") from None
        found = found.reshape(len(rows), -1)
        if found.shape[1] > 2:
            raise not_binary(self.origin, f"a multi-class model, with {found.shape[1]} classes")
        return found[:, -1]

    def to_state(self) -> dict[str, Any]:
        graph, tensors = base64.b64encode(self.graph).decode(), [asdict(each) for each in self.tensors]
        return {"kind": "onnx", "graph": graph, "tensors": tensors, "output": self.output}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> OnnxModel:
        tensors = [_Tensor(**{**each, "inputs": [Input(**one) for one in each["inputs"]]}) for each in state["tensors"]]
        return cls(base64.b64decode(state["graph"]), tensors, state["output"])


@lru_cache(maxsize=4)
def _session(graph: bytes) -> Any:
    runtime = library("onnxruntime", "An ONNX model", "fairast-scale[onnx]")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def open_onnx(content: bytes, binding: Binding) -> OnnxModel:
    onnx = library("onnx", "An ONNX model", "fairast-scale[onnx]")
    try:
        model = onnx.load_model_from_string(content)
        _make_batched(model.graph, onnx)
        graph = model.SerializeToString()
        session = _session(graph)
    except InputError:
        raise
    except Exception as error:  # Neither protobuf's errors nor onnxruntime's share a base class.
        raise damaged(binding.origin, "ONNX", error) from None
    operators = {node.op_type for node in model.graph.node}
    attributes = {each.name: each for node in model.graph.node for each in node.attribute}
    texts = [each.strings for node in model.graph.node for each in node.attribute]
    texts += [each.string_data for each in model.graph.initializer]
    words = sorted({word.decode(errors="replace") for some in texts for word in some})
    output = _output(session, operators, binding.origin)
    found = OnnxModel(graph, _tensors(session.get_inputs(), words, binding), output)
    transform = attributes["post_transform"].s if "post_transform" in attributes else b""
    found.log_odds = transform in (b"LOGISTIC", b"SOFTMAX") or bool(operators & {"Sigmoid", "Softmax"})
    if "classlabels_strings" in attributes:
        found.classes = [each.decode() for each in attributes["classlabels_strings"].strings]
    return found


def _make_batched(graph: Any, onnx: Any) -> None:
    """Let the graph take any number of rows, and give a tensor where it would give a dictionary for each row."""
    for node in [each for each in graph.node if each.op_type == "ZipMap"]:
        for output in (each for each in graph.output if each.name == node.output[0]):
            output.CopyFrom(onnx.helper.make_tensor_value_info(node.input[0], onnx.TensorProto.FLOAT, [None, None]))
            graph.node.remove(node)
    constants = {each.name for each in graph.initializer}
    for value in (*graph.input, *graph.output):
        if value.name not in constants and value.type.tensor_type.shape.dim:
            value.type.tensor_type.shape.dim[0].dim_param = "rows"
    del graph.value_info[:]


def _tensors(declared: Sequence[Any], words: Sequence[str], binding: Binding) -> list[_Tensor]:
    """``words`` are all that the graph knows. They tell a category `NA` from a missing value."""
    widths = [each.shape[1] if len(each.shape) > 1 else 1 for each in declared]
    widths = [width if isinstance(width, int) else len(binding.named) or 1 for width in widths]
    names = [each.name for each in declared] if set(widths) == {1} else None
    columns = iter(binding.match(names, sum(widths)))
    tensors = []
    for each, width in zip(declared, widths, strict=True):
        kind = each.type.removeprefix("tensor(").removesuffix(")")
        if "(" in kind:
            raise InputError(f"The model's input {each.name!r} is a {each.type}, and only tensors can be filled.")
        inputs = [binding.input(next(columns), words if kind == "string" else None) for _ in range(width)]
        tensors.append(_Tensor(each.name, _TYPES.get(kind, kind), len(each.shape), inputs))
    return tensors


def _output(session: Any, operators: set[str], origin: str) -> str:
    """Find the probabilities: a column for each class, or one that a classifier's last step has squashed."""
    outputs = session.get_outputs()
    real = [each for each in outputs if each.type in ("tensor(float)", "tensor(double)")]
    several = [each for each in real if len(each.shape) == 2 and each.shape[1] != 1]
    squashed = operators & {"Sigmoid", "Softmax"} or {"score", "favorable"} <= {each.name for each in outputs}
    if not several and not (real and squashed):
        raise not_binary(origin, "a regressor, or gives no probabilities")
    return str((several or real)[0].name)
