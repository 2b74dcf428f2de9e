"""An ONNX graph builder with arithmetic operators. All intermediate values are float64."""

from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_tensor_value_info

from subspan.base.categories import MISSING_MARKERS, Categories, count_indicators
from subspan.core.arrays import ArrayLike
from subspan.exceptions import SizeLimitError

OPSET_VERSION, IR_VERSION = 18, 8  # the oldest in which ScatterElements has reduction="min"
ML_DOMAIN, ML_OPSET_VERSION = "ai.onnx.ml", 2  # of LabelEncoder

type OnnxOutput = tuple[OnnxTensor, tuple[int | None, ...]]  # with its shape after the first axis


class OnnxGraph:
    """An ONNX graph under construction.

    Attributes:
        input: The float32 input "X" as float64, and then the indicators of the string input
            "categories". The graph has each of the two only if the model has such features.
    """

    def __init__(self, n_features: int | None, categories: Categories) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._constant_bytes = 0
        self._inputs: list[onnx.ValueInfoProto] = []
        blocks = []
        if width := n_features - count_indicators(categories) if n_features else "d":
            blocks.append(self._add_input("X", TensorProto.FLOAT, width).to_float64())
        if categories:
            strings = self._add_input("categories", TensorProto.STRING, len(categories))
            for i, frequencies in enumerate(categories.values()):
                blocks.append(strings.gather_columns([i]).encode_one_hot(frequencies))
        self.input = self.add_node("Concat", *blocks, axis=1) if categories else blocks[0]

    def _add_input(self, name: str, element_type: int, width: int | str) -> OnnxTensor:
        """Add a graph input of shape (n_samples, width)."""
        self._inputs.append(make_tensor_value_info(name, element_type, ["n", width]))
        return OnnxTensor(self, name)

    def add_constant(self, array: ArrayLike) -> OnnxTensor:
        """Add an initializer: int64 for an integer array (indices or axes), otherwise float64."""
        is_index = not np.isscalar(array) and np.asarray(array).dtype.kind in "iu"
        self.check_size_limit(np.size(array))
        self._constant_bytes += 8 * np.size(array)
        name, dtype = f"c{len(self._constants)}", np.int64 if is_index else np.float64
        self._constants.append(numpy_helper.from_array(np.asarray(array, dtype), name))
        return OnnxTensor(self, name)

    def check_size_limit(self, n_values: int) -> None:
        """Raise `SizeLimitError` unless `n_values` more constants fit in an ONNX file."""
        if self._constant_bytes + 8 * n_values > onnx.checker.MAXIMUM_PROTOBUF:
            raise SizeLimitError("The model is too large for ONNX, whose file size limit is 2 GB.")

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> OnnxTensor:
        """Add a node, converting non-tensor `inputs` to constants, and return its first output."""
        names = [(x if isinstance(x, OnnxTensor) else self.add_constant(x)).name for x in inputs]
        output = f"v{len(self._nodes)}"
        outputs = [output, f"{output}_indices"] if operator == "TopK" else [output]
        self._nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return OnnxTensor(self, output)

    def serialize_model(
        self, outputs: dict[str, OnnxOutput], metadata: dict[str, str], version: str
    ) -> bytes:
        """Cast the named `outputs` to float32, and serialize the graph as an ONNX model."""
        infos = []
        for name, (value, shape) in outputs.items():
            self._nodes.append(helper.make_node("Cast", [value.name], [name], to=TensorProto.FLOAT))
            infos.append(make_tensor_value_info(name, TensorProto.FLOAT, ["n", *shape]))
        opsets = [helper.make_opsetid("", OPSET_VERSION)]
        if any(node.domain == ML_DOMAIN for node in self._nodes):
            opsets.append(helper.make_opsetid(ML_DOMAIN, ML_OPSET_VERSION))
        model = helper.make_model(
            helper.make_graph(self._nodes, "subspan", self._inputs, infos, self._constants),
            opset_imports=opsets,
            ir_version=IR_VERSION,
            producer_name="subspan",
            producer_version=version,
        )
        helper.set_model_props(model, metadata)
        return model.SerializeToString()


@dataclass(frozen=True)
class OnnxTensor:
    """A symbolic tensor whose operators add nodes to `graph`. Reductions use the last axis."""

    graph: OnnxGraph
    name: str

    def apply_op(self, operator: str, *operands: Any, **attributes: Any) -> OnnxTensor:
        """Apply an ONNX `operator` to this tensor and any further `operands`."""
        return self.graph.add_node(operator, self, *operands, **attributes)

    __add__, __sub__ = partialmethod(apply_op, "Add"), partialmethod(apply_op, "Sub")
    __mul__, __truediv__ = partialmethod(apply_op, "Mul"), partialmethod(apply_op, "Div")
    __matmul__, __pow__ = partialmethod(apply_op, "MatMul"), partialmethod(apply_op, "Pow")
    __neg__, transpose = partialmethod(apply_op, "Neg"), partialmethod(apply_op, "Transpose")
    abs, sqrt = partialmethod(apply_op, "Abs"), partialmethod(apply_op, "Sqrt")
    log, exp = partialmethod(apply_op, "Log"), partialmethod(apply_op, "Exp")
    tanh = partialmethod(apply_op, "Tanh")
    clip_min, softmax = partialmethod(apply_op, "Max"), partialmethod(apply_op, "Softmax")
    to_float64 = partialmethod(apply_op, "Cast", to=TensorProto.DOUBLE)
    sum = partialmethod(apply_op, "ReduceSum", [-1])
    mean = partialmethod(apply_op, "ReduceMean", [-1])
    min = partialmethod(apply_op, "ReduceMin", [-1])
    max = partialmethod(apply_op, "ReduceMax", [-1])
    gather_columns = partialmethod(apply_op, "Gather", axis=1)

    # Comparisons give 1.0 or 0.0, so that they can be used as masks in arithmetic.
    def __le__(self, other: Any) -> OnnxTensor:
        return self.apply_op("LessOrEqual", other).to_float64()

    def __gt__(self, other: Any) -> OnnxTensor:
        return self.apply_op("Greater", other).to_float64()

    @property
    def top_k_indices(self) -> OnnxTensor:
        """The indices output of the TopK node whose values this tensor holds."""
        return OnnxTensor(self.graph, f"{self.name}_indices")

    def gather_elements(self, indices: OnnxTensor) -> OnnxTensor:
        """Select from each row the element at that row's entry of the float tensor `indices`."""
        integers = indices.apply_op("Cast", to=TensorProto.INT64)
        return self.apply_op("GatherElements", integers, axis=1)

    def encode_one_hot(self, frequencies: dict[str, float]) -> OnnxTensor:
        """Encode a column of strings as indicators. An unseen string gets the `frequencies`."""
        indices = list(range(len(frequencies)))
        mapping = dict(zip(frequencies, indices, strict=True))
        mapping |= dict.fromkeys(sorted(MISSING_MARKERS), mapping.get("", -1))
        codes = self.apply_op(
            "LabelEncoder",
            domain=ML_DOMAIN,
            keys_strings=list(mapping),
            values_int64s=list(mapping.values()),
            default_int64=-1,
        )
        seen, unseen = (codes.apply_op("Equal", values).to_float64() for values in (indices, [-1]))
        return seen + unseen * np.array(list(frequencies.values()))

    def slice_columns(self, start: int, stop: int = np.iinfo(np.int64).max) -> OnnxTensor:
        """Select the columns from `start` to `stop`. A negative index counts from the end."""
        return self.apply_op("Slice", [start], [stop], [1])

    def compute_squared_norms(self) -> OnnxTensor:
        """Compute the sum of squares along the last axis, which is kept with size 1."""
        return (self * self).sum()

    def reduce_by_class(self, classes: ArrayLike, reduction: str) -> OnnxTensor:
        """Reduce each class's columns by "min" or "add", to shape (n_samples, n_classes)."""
        first = self.gather_columns(np.unique(classes, return_index=True)[1])
        indices = self.graph.add_node("Expand", classes, self.apply_op("Shape"))
        initial = first if reduction == "min" else first * 0
        return initial.apply_op("ScatterElements", indices, self, axis=1, reduction=reduction)
