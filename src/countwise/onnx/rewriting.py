"""Graphs that change texts where ONNX's own steps would treat them differently from Python.

ONNX has no `replace`. So a text is cut into pieces, some pieces are swapped, and all are joined.

    "İS ΟΣ"     in pieces: "İ" "S Ο" "Σ"     joined: "i̇S Ος", which ONNX then lowers as Python does
"""

from typing import Any

from onnx import TensorProto, helper
from skl2onnx.common.data_types import StringTensorType

from countwise.definitions.tokenizer import case_ranges

FIRST_OPSET = 20  # that can match and join strings
WHITESPACE = r"\p{Z}\t-\r\x1c-\x1f\x85"  # Python's, inside a character class of RE2


class Rewriter:
    """Adds nodes to a graph. Texts are a vector, and their pieces a row each, padded with ""."""

    def __init__(self, scope: Any, container: Any, source: Any) -> None:
        self._scope, self._container = scope, container
        self._texts = self._node("Reshape", source.full_name, self._constant([-1]))

    def lower_special_letters(self) -> None:
        """İ becomes two characters, and Σ has a form of its own at the end of a word."""
        pieces, (cased, ignored) = self._pieces("İ|Σ|[^İΣ]+"), case_ranges()
        before, after = (self._neighbours(pieces, places) for places in ((-2, -1), (1, 2)))
        follows = self._matches(before, f".*[{cased}][{ignored}]*")
        is_last = self._node("Not", self._matches(after, f"[{ignored}]*[{cased}].*"))
        is_final = self._node(
            "And", self._matches(pieces, "Σ"), self._node("And", follows, is_last)
        )
        pieces = self._swapped(pieces, self._matches(pieces, "İ"), "İ".lower())
        self._join(self._swapped(pieces, is_final, "ς"))

    def squeeze_whitespace(self) -> None:
        space, other = f"[{WHITESPACE}]", f"[^{WHITESPACE}]"
        pieces = self._pieces(f"{space}+|{other}+(?:{space}{other}+)*")
        self._join(self._swapped(pieces, self._matches(pieces, f"{space}{{2,}}"), " "))

    def output(self) -> Any:
        variable = self._scope.declare_local_variable("texts", StringTensorType([None]))
        self._container.add_node("Identity", self._texts, variable.full_name, name=self._name())
        return variable

    def _pieces(self, pattern: str) -> str:
        options = {"tokenexp": pattern, "pad_value": "", "mark": False, "mincharnum": 1}
        pieces = self._node(
            "Tokenizer", self._texts, op_domain="com.microsoft", op_version=1, **options
        )
        return self._padded(pieces, 0, 1)  # so that there is one at least

    def _padded(self, pieces: str, left: int, right: int) -> str:
        height = self._node("Shape", self._texts)

        def blank(width: int) -> str:
            shape = self._node("Concat", height, self._constant([width]), axis=0)
            return self._node("Expand", self._constant([""]), shape)

        return self._node("Concat", blank(left), pieces, blank(right), axis=1)

    def _neighbours(self, pieces: str, places: tuple[int, int]) -> str:
        """For each piece, the two at these distances from it, joined."""
        padded = self._padded(pieces, 2, 3)
        bounds = ((self._constant([i]) for i in (place + 2, place - 3, 1)) for place in places)
        return self._node("StringConcat", *(self._node("Slice", padded, *some) for some in bounds))

    def _matches(self, pieces: str, pattern: str) -> str:
        return self._node("RegexFullMatch", pieces, pattern=f"(?s){pattern}")

    def _swapped(self, pieces: str, is_swapped: str, text: str) -> str:
        return self._node("Where", is_swapped, self._constant([text]), pieces)

    def _join(self, pieces: str) -> None:
        """Not by Scan: onnxruntime reuses its buffers, and StringConcat appends to their text."""
        turn, goes_on, still, texts, piece, longer = (self._name() for _ in range(6))
        value, string = helper.make_tensor_value_info, TensorProto.STRING
        nodes = [
            helper.make_node("Gather", [pieces, turn], [piece], axis=1),
            helper.make_node("StringConcat", [texts, piece], [longer]),
            helper.make_node("Identity", [goes_on], [still]),
        ]
        inputs = [value(turn, TensorProto.INT64, []), value(goes_on, TensorProto.BOOL, [])]
        inputs += [value(texts, string, [None])]
        outputs = [value(still, TensorProto.BOOL, []), value(longer, string, [None])]
        body = helper.make_graph(nodes, self._name(), inputs, outputs)
        start = self._node("Expand", self._constant([""]), self._node("Shape", self._texts))
        width = self._node("Squeeze", self._node("Shape", pieces, start=1))
        self._texts = self._node(
            "Loop", width, self._node("Cast", width, to=TensorProto.BOOL), start, body=body
        )

    def _constant(self, values: list[Any]) -> str:
        name, kind = (
            self._name(),
            TensorProto.STRING if isinstance(values[0], str) else TensorProto.INT64,
        )
        self._container.add_initializer(name, kind, [1], values)
        return name

    def _node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output, attributes = self._name(), {"op_version": FIRST_OPSET} | attributes
        self._container.add_node(kind, list(inputs), output, name=self._name(), **attributes)
        return output

    def _name(self) -> str:
        return self._scope.get_unique_variable_name("rewriting")
